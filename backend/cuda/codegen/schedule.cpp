#include "backend/cuda/codegen/schedule.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <set>

#include "backend/cuda/codegen/reductions.h"
#include "ir/slices.h"

namespace netrun::backend::cuda {
namespace {

/// A larger block would leave a thread fewer than 128 registers.
constexpr int largest_team = 512;
constexpr int most_lanes = 64;
constexpr int most_accumulators = 32;
/// What one member can have in flight at once.
constexpr int loads_in_flight = 8;
/// From this many taps on one axis, a long tile saves more than wide vectors do.
constexpr int long_window = 5;
/// With more, such a window is too much code to write out.
constexpr int most_window_lanes = 26;
/// Of 16-bit elements in a block's tile.
constexpr int most_exchanged = 10240;
/// From this many reads of one tensor, a formula counts as an interpolation.
constexpr int fewest_samples = 4;

int widest_run(Type type) { return 16 / static_cast<int>(size_of(type)); }

/// The largest power of two, up to `limit`, that divides `extent`.
int dividing(const ir::Extent& extent, int limit) {
  return extent.divisible_by(limit) ? limit : dividing(extent, limit / 2);
}

int power_of_two_for(std::int64_t count, std::int64_t share, int limit) {
  const auto shares = static_cast<std::uint64_t>(ceil_div(count, share));
  return static_cast<int>(std::min<std::uint64_t>(std::bit_ceil(shares), limit));
}

/// As `8x1x4`, without the trailing ones.
template <class Number>
std::string sizes_text(const std::vector<Cut>& cuts, Number Cut::* size) {
  std::vector<Number> sizes;
  for (const Cut& cut : cuts) sizes.push_back(cut.*size);
  while (sizes.size() > 1 && sizes.back() == 1) sizes.pop_back();
  return fmt::format("{}", fmt::join(sizes, "x"));
}

class Proposer {
 public:
  Proposer(const Problem& problem, const Target& target)
      : problem_(problem),
        cuts_(find_cuts(problem)),
        storage_(storage_size(compact(problem.output.layout), problem.output.shape)),
        outputs_(std::max<std::int64_t>(storage_.typical(), 1)),
        enough_threads_(std::int64_t{1024} * target.multiprocessors) {}

  std::vector<Schedule> propose() {
    const ir::Expr& body = problem_.formula.body;
    const std::vector<ir::Expr> reductions = shareable_reductions(body);
    add_runs(!reductions.empty());
    if (const ir::Expr read = largest_read(problem_, body); read && reductions.empty()) {
      add_transposes(read);
      add_planes(read->operand);
    }
    if (!reductions.empty()) {
      const ir::Expr& longest = *std::ranges::max_element(reductions, {}, term_count);
      if (is_pool(longest)) add_window_tiles(longest);
      add_rows(longest);
      add_teams_along(longest);
      add_teams_across(longest);
    }
    return schedules_;
  }

 private:
  void add(const Schedule& schedule) {
    if (names_.insert(to_string(schedule)).second) schedules_.push_back(schedule);
  }

  int inner_run() const { return dividing(cuts_[0].size, widest_run(problem_.output.type)); }
  /// What fills a vector of `read` if it lies like the output.
  int input_run(const ir::Expr& read) const {
    return std::max(inner_run(), dividing(cuts_[0].size, std::min(widest_run(read->type), 8)));
  }
  Schedule with_run(int run) const {
    Schedule schedule{cuts_};
    schedule.cuts[0].tile = run;
    return schedule;
  }
  /// Only then is it worth the time to try many schedules, and to give each thread more to do.
  bool is_large() const { return outputs_ >= 8 * enough_threads_; }

  /// Gives a thread more elements, if it would have too few bytes in flight to keep memory busy.
  void add_repeats(Schedule schedule) {
    const int bytes = schedule.lanes() * static_cast<int>(size_of(problem_.output.type));
    if (!is_large() || bytes >= 16) return;
    Cut& cut = schedule.cuts.back();
    if (schedule.cuts.size() == 1) cut.threads = 256;
    cut.repeats = even_share(ceil_div(cut.tiles(), cut.threads), std::min(32 / bytes, 8));
    add(schedule);
  }

  void add_runs(bool reduces) {
    add(with_run(inner_run()));
    if (!reduces) add_repeats(with_run(inner_run()));
    if (outputs_ / inner_run() < enough_threads_ / 4) add(with_run(1));
    // A narrow output would otherwise make each thread take several vectors from a wide input.
    if (const ir::Expr read = largest_read(problem_, problem_.formula.body)) {
      add(with_run(std::min(inner_run(), widest_run(read->type))));
      if (reduces && is_pool(problem_.formula.body)) add(with_run(input_run(read)));
    }
    // Vectors that cross from one row into the next.
    const int run = dividing(storage_, widest_run(problem_.output.type));
    if (reduces || run <= inner_run()) return;
    Schedule flat = with_run(run);
    for (std::vector<Cut>& cuts = flat.cuts; cuts.size() > 1 && !cuts[0].size.divisible_by(run);
         cuts.erase(cuts.begin() + 1)) {
      for (const StoredAxis& level : cuts[1].levels) cuts[0].append(level);
    }
    add(flat);
  }

  /// A tile of whole vectors of both the output and the input, which a thread rearranges in its registers.
  Schedule transposed_tile(std::span<const std::int64_t> steps, int out_width, int in_width) const {
    const std::vector<int> stored = tile_of_vectors(cuts_, output_steps(cuts_), out_width);
    const std::vector<int> loaded = tile_of_vectors(cuts_, steps, in_width);
    Schedule schedule{cuts_};
    for (std::size_t i = 0; i < cuts_.size(); ++i) schedule.cuts[i].tile = std::max(stored[i], loaded[i]);
    if (schedule.lanes() <= most_lanes) return schedule;
    return in_width >= out_width ? transposed_tile(steps, out_width, in_width / 2)
                                 : transposed_tile(steps, out_width / 2, in_width);
  }

  /// A few threads lie along the output and the next ones along the input, so that a warp fills whole
  /// sectors of both.
  void add_transposes(const ir::Expr& read) {
    const std::vector<std::int64_t> steps = read_steps(problem_, cuts_, read);
    if (steps[0] == 0) return;
    const int out_width = widest_run(problem_.output.type);
    for (const int in_width : {widest_run(read->type), is_large() ? widest_run(read->type) : 2}) {
      Schedule schedule = transposed_tile(steps, out_width, in_width);
      const std::size_t along_output = nearest_cut(schedule.cuts, output_steps(cuts_));
      const std::size_t along_input = nearest_cut(schedule.cuts, steps);
      add(schedule);
      if (along_output == along_input) continue;
      if (is_large() && along_output == 0) add_exchanges(schedule, along_input, steps, in_width);
      Cut& cut = schedule.cuts[along_output];
      const std::int64_t tile_bytes = output_steps(cuts_)[along_output] * cut.tile * (16 / out_width);
      schedule.cuts[along_input].threads = schedule.cuts[along_input].tiles();
      for (const int sectors : is_large() ? std::vector{2, 4} : std::vector{2}) {
        const auto wanted = std::clamp<std::int64_t>(sectors * sector_bytes / tile_bytes, 1, warp_size);
        cut.threads = even_share(cut.tiles(), static_cast<int>(wanted));
        if (cut.threads < cut.tiles()) add(schedule);
      }
    }
  }

  /// Whether a step along `cut` moves all reads of `operand` alike, and no other read.
  bool moves_only(const Cut& cut, int operand) const {
    const auto suits = [&](const ir::Expr& read, const ir::Expr& subscript, const ir::Symbol& index) {
      if (subscript->op != ir::Op::integer || !subscript->extent.uses(index)) return true;
      return read->operand == operand && subscript->extent == index;
    };
    for (const ir::Expr& read : reads_of(problem_.formula.body)) {
      for (const ir::Expr& subscript : read->arguments) {
        for (const StoredAxis& level : cut.levels) {
          if (!suits(read, subscript, problem_.formula.indices[level.axis])) return false;
        }
      }
    }
    return true;
  }

  /// An interpolation works out its cells and weights once for several channels. Its runs are short, since
  /// only then do neighbouring threads read neighbouring cells.
  void add_planes(int operand) {
    const std::vector<ir::Expr> reads = reads_of(problem_.formula.body);
    const auto samples =
        std::ranges::count(reads, operand, [](const ir::Expr& read) { return read->operand; });
    if (samples < fewest_samples || outputs_ < 2 * enough_threads_ || moves_only(cuts_[0], operand)) return;
    for (std::size_t i = 1; i < cuts_.size(); ++i) {
      if (!moves_only(cuts_[i], operand)) continue;
      for (const auto& [run, planes] : {std::pair{1, 4}, {1, 8}, {1, 16}, {2, 4}, {2, 8}}) {
        Schedule schedule = with_run(std::min(run, inner_run()));
        schedule.cuts[i].tile = even_share(cuts_[i].extent, planes);
        if (schedule.lanes() * samples <= 2 * most_lanes) add(schedule);
      }
      return;
    }
  }

  /// For extents that leave a thread's own `tile` without whole vectors to store.
  void add_exchanges(const Schedule& tile, std::size_t along_input, std::span<const std::int64_t> steps,
                     int in_width) {
    const int out_width = widest_run(problem_.output.type);
    const std::int64_t width = cuts_[0].extent;
    if (steps[along_input] != 1 || cuts_[0].size.divisible_by(2 * out_width)) return;
    const std::int64_t height = cuts_[along_input].extent;
    // Whole rows make the block's part of the output one piece, which it can store in vectors.
    for (const std::int64_t columns : {width, std::min<std::int64_t>(width, 128)}) {
      for (const std::int64_t elements : {most_exchanged / 2, most_exchanged}) {
        const std::int64_t room = std::min(elements, 2 * elements * out_width / 16) / columns;
        if (room < 8) continue;
        const auto rows = static_cast<int>(height <= room ? height : std::bit_floor<std::uint64_t>(room));
        Schedule schedule{cuts_, Exchange{along_input, dividing(tile.cuts[along_input].tile, in_width)}};
        schedule.exchange->input_run = dividing(rows, schedule.exchange->input_run);
        const bool whole = cuts_[0].size == columns && along_input == 1 && cuts_[1].size.divisible_by(rows);
        schedule.exchange->output_run = whole ? dividing(columns * rows, out_width)
                                              : dividing(columns, dividing(cuts_[0].size, out_width));
        schedule.cuts[0].tile = static_cast<int>(columns);
        schedule.cuts[along_input].tile = rows;
        add(schedule);
      }
    }
  }

  /// The cuts along which neighbouring elements share terms, and the most taps that a window has on one.
  std::pair<std::vector<std::size_t>, std::int64_t> overlapping_cuts(const ir::Expr& reduction) const {
    std::vector<std::size_t> found;
    std::int64_t taps = 0;
    for (std::size_t i = 0; i < cuts_.size(); ++i) {
      for (const Slide& slide : slides_of(problem_, reduction)) {
        if (cuts_[i].levels.size() != 1 || cuts_[i].levels[0].axis != slide.axis || !slide.overlaps())
          continue;
        found.push_back(i);
        taps = std::max(taps, slide.tap.extent().typical());
      }
    }
    return {found, taps};
  }

  /// A tile of pooling windows loads each cell once, and shares the partial results.
  void add_window_tiles(const ir::Expr& reduction) {
    auto [along, taps] = overlapping_cuts(reduction);
    if (along.empty()) return;
    if (along.size() == 1 && taps >= long_window) return add_long_tiles(along[0]);
    std::erase(along, 0);
    if (along.empty() || !is_large()) return;
    const std::size_t inner = along.front();
    const std::size_t outer = along.back();
    for (const auto& [inner_tile, outer_tile] : {std::pair{1, 2}, {1, 4}, {1, 8}, {2, 2}}) {
      Schedule schedule = with_run(inner_run());
      schedule.cuts[inner].tile = even_share(cuts_[inner].extent, inner_tile);
      schedule.cuts[outer].tile = even_share(cuts_[outer].extent, outer_tile);
      if (schedule.lanes() <= most_accumulators) add(schedule);
    }
    // A narrow, long tile sums each row of a wide window once, and holds few of those sums at a time.
    for (const int run : taps >= long_window ? std::vector{2, 4} : std::vector<int>()) {
      Schedule schedule = with_run(std::min(inner_run(), run));
      schedule.cuts[outer].tile =
          static_cast<int>(std::min<std::int64_t>(cuts_[outer].extent, most_window_lanes / run));
      add(schedule);
    }
  }

  void add_long_tiles(std::size_t along) {
    for (const int length : is_large() ? std::vector{8, 16} : std::vector{4, 8}) {
      Schedule schedule = with_run(std::min(inner_run(), most_lanes / length));
      Cut& cut = schedule.cuts[along];
      cut.tile = along == 0
                     ? inner_run() * even_share(cut.extent / inner_run(), std::max(length / inner_run(), 1))
                     : even_share(cut.extent, length);
      add(schedule);
    }
  }

  /// Rows share the weights of a convolution or matmul, and the overlap of neighbouring windows.
  void add_rows(const ir::Expr& reduction) {
    if (cuts_.size() < 2) return;
    const bool reads_each_once = std::ranges::all_of(reads_of(reduction), [&](const ir::Expr& read) {
      return volume(problem_.sources[read->operand].value.shape).typical() / term_count(reduction) >=
             volume(problem_.output.shape).typical();
    });
    if (reads_each_once) return;
    const int rows = even_share(cuts_[1].extent, 4);
    Schedule schedule =
        with_run(std::min(inner_run(), static_cast<int>(std::bit_floor<unsigned>(most_accumulators / rows))));
    schedule.cuts[1].tile = rows;
    add(schedule);
  }

  void add_teams_along(const ir::Expr& reduction) {
    const ir::Expr read = largest_read(problem_, reduction);
    const ir::Symbol innermost = indices_in_memory_order(problem_, reduction).back();
    const bool contiguous = read && step_of(problem_, read, innermost) == 1;
    if (!contiguous && outputs_ >= warp_size) return;
    const ir::Extent row = contiguous ? contiguous_terms(problem_, reduction) : 1;
    if (contiguous && row.typical() < 4 && outputs_ >= enough_threads_) return;
    const int terms = contiguous ? dividing(row, widest_run(read->type)) : 1;
    const std::int64_t loads = term_count(reduction) / terms;
    const int most = power_of_two_for(loads, 2, largest_team);
    const int filling = power_of_two_for(enough_threads_, outputs_, largest_team);
    const int one_round = power_of_two_for(loads, loads_in_flight, largest_team);
    const int fewest = std::max(std::min(filling, one_round), 8);
    for (const int wanted : {fewest, std::max(filling, warp_size), std::max(one_round, 4)}) {
      if (most > 1) add({.cuts = cuts_, .members = std::min(wanted, most), .terms = terms});
    }
  }

  void add_teams_across(const ir::Expr& reduction) {
    const ir::Expr read = largest_read(problem_, reduction);
    const int run = read && is_pool(reduction) ? input_run(read) : inner_run();
    const std::int64_t runs = outputs_ / run;
    if (runs < 2 || term_count(reduction) <= 9) return;
    // Enough neighbouring runs to cover two sectors.
    const int stride =
        power_of_two_for(runs, 1, std::clamp(4 * widest_run(problem_.output.type) / run, 4, warp_size));
    const int filling = power_of_two_for(enough_threads_, runs, largest_team / stride);
    const auto add_team = [&](int members, int least_stride) {
      if (members == 1) return;
      add({.cuts = with_run(run).cuts,
           .members = members,
           .member_stride = std::max(least_stride, warp_size / members)});
    };
    for (const int loads : {loads_in_flight, 2})
      add_team(power_of_two_for(term_count(reduction), loads, filling), stride);
    // Short threads leave less of the GPU idle at the end.
    if (is_pool(reduction) && overlapping_cuts(reduction).first.empty() && runs >= enough_threads_ / 8)
      add_team(power_of_two_for(term_count(reduction), loads_in_flight, 8), warp_size);
  }

  const Problem& problem_;
  std::vector<Cut> cuts_;
  ir::Extent storage_;
  std::int64_t outputs_;
  /// To hide the latency of memory.
  std::int64_t enough_threads_;
  std::vector<Schedule> schedules_;
  std::set<std::string> names_;
};

}  // namespace

int Schedule::lanes() const {
  int count = 1;
  for (const Cut& cut : cuts) count *= cut.tile * cut.repeats;
  if (!exchange) return count;
  const int run = std::max(exchange->input_run, exchange->output_run);
  return (count + Exchange::threads * run - 1) / (Exchange::threads * run) * run;
}

std::string to_string(const Schedule& schedule) {
  const std::vector<Cut>& cuts = schedule.cuts;
  std::string name = (schedule.exchange ? "shared" : "tile") + sizes_text(cuts, &Cut::tile);
  if (const std::string text = sizes_text(cuts, &Cut::threads); text != "1") name += "_by" + text;
  if (cuts.back().repeats > 1) name += fmt::format("_times{}", cuts.back().repeats);
  if (schedule.members > 1) {
    name += fmt::format("_team{}_{}", schedule.members, schedule.runs_along_reduction() ? "along" : "across");
  }
  return name;
}

std::vector<Schedule> propose_schedules(const Problem& problem, const Target& target) {
  return Proposer(problem, target).propose();
}

}  // namespace netrun::backend::cuda
