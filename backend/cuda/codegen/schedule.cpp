#include "backend/cuda/codegen/schedule.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "backend/cuda/codegen/reductions.h"

namespace netrun::backend::cuda {
namespace {

/// A larger block would leave a thread fewer than 128 registers.
constexpr int largest_team = 512;
constexpr int most_transposed_lanes = 64;
constexpr int most_accumulators = 32;
/// What one member can have in flight at once.
constexpr int loads_in_flight = 8;

int widest_run(Type type) { return 16 / static_cast<int>(size_of(type)); }

/// The largest power of two, up to `limit`, that divides `extent`.
int dividing(std::int64_t extent, int limit) {
  return static_cast<int>(std::gcd<std::int64_t>(extent, limit));
}

int power_of_two_for(std::int64_t count, std::int64_t share, int limit) {
  const auto shares = static_cast<std::uint64_t>((count + share - 1) / share);
  return static_cast<int>(std::min<std::uint64_t>(std::bit_ceil(shares), limit));
}

class Proposer {
 public:
  Proposer(const Problem& problem, const Target& target)
      : problem_(problem),
        levels_(stored_axes(problem.output)),
        outputs_(storage_size(problem.output.layout, problem.output.shape).value()),
        enough_threads_(std::int64_t{1024} * target.multiprocessors) {}

  std::vector<Schedule> propose() {
    const ir::Expr& body = problem_.formula.body;
    const std::vector<ir::Expr> reductions = shareable_reductions(body);
    add_runs(!reductions.empty());
    if (const ir::Expr read = largest_read(problem_, body); read && reductions.empty()) add_transposes(read);
    if (!reductions.empty()) {
      const ir::Expr& longest = *std::ranges::max_element(reductions, {}, term_count);
      add_rows(longest);
      add_teams_along(longest);
      add_teams_across(longest);
    }
    return schedules_;
  }

 private:
  void add(const Schedule& schedule) {
    if (std::ranges::count(schedules_, schedule) == 0) schedules_.push_back(schedule);
  }

  int inner_run() const {
    return levels_.empty() ? 1 : dividing(levels_[0].extent, widest_run(problem_.output.type));
  }
  const ir::Symbol& index_at(std::size_t level) const {
    return problem_.formula.indices[levels_[level].axis];
  }

  void add_runs(bool reduces) {
    add({.run = inner_run()});
    if (outputs_ / inner_run() < enough_threads_ / 4) add({});
    // A narrow output would otherwise make each thread take several vectors from a wide input.
    if (const ir::Expr read = largest_read(problem_, problem_.formula.body)) {
      add({.run = std::min(inner_run(), widest_run(read->type))});
    }
    Schedule merged{.run = dividing(outputs_, widest_run(problem_.output.type))};
    if (reduces || merged.run <= inner_run()) return;
    for (std::int64_t extent = levels_[0].extent; extent % merged.run != 0;) {
      extent *= levels_[merged.merged_levels++].extent;
    }
    add(merged);
  }

  void add_transposes(const ir::Expr& read) {
    for (std::size_t level = 1; level < levels_.size(); ++level) {
      if (levels_[level].scale != 1 || step_of(problem_, read, index_at(level)) != 1) continue;
      const int run = std::min(inner_run(), 8);
      const int rows =
          dividing(levels_[level].extent, std::min(widest_run(read->type), most_transposed_lanes / run));
      const int threads = dividing(levels_[0].extent / run, 4);
      for (const int height : {rows, std::min(rows, 2)}) {
        add({.run = run, .row_level = static_cast<int>(level), .rows = height, .threads_along_run = threads});
      }
      if (run < 4) add({.run = run, .row_level = static_cast<int>(level), .rows = rows});
      return;
    }
  }

  /// Rows share the weights of a convolution or matmul, and the overlap of neighbouring windows.
  void add_rows(const ir::Expr& reduction) {
    if (levels_.size() < 2) return;
    const bool reads_each_once = std::ranges::all_of(reads_of(reduction), [&](const ir::Expr& read) {
      return volume(problem_.sources[read->operand].value.shape).value() / term_count(reduction) >=
             volume(problem_.output.shape).value();
    });
    if (reads_each_once) return;
    for (const int rows : {4, 3, 2, 5, 7}) {
      if (levels_[1].extent % rows != 0) continue;
      const int run =
          std::min(inner_run(), static_cast<int>(std::bit_floor<unsigned>(most_accumulators / rows)));
      return add({.run = run, .row_level = 1, .rows = rows});
    }
  }

  void add_teams_along(const ir::Expr& reduction) {
    const ir::Expr read = largest_read(problem_, reduction);
    const ir::Symbol innermost = indices_in_memory_order(problem_, reduction).back();
    const bool contiguous = read && step_of(problem_, read, innermost) == 1;
    if (!contiguous && outputs_ >= warp_size) return;
    const int terms = contiguous ? dividing(innermost.extent().value(), widest_run(read->type)) : 1;
    if (contiguous && innermost.extent().value() < 4 && outputs_ >= enough_threads_) return;
    const std::int64_t loads = term_count(reduction) / terms;
    const int most = power_of_two_for(loads, 2, largest_team);
    const int filling = power_of_two_for(enough_threads_, outputs_, largest_team);
    const int one_round = power_of_two_for(loads, loads_in_flight, largest_team);
    for (const int wanted : {std::max(std::min(filling, one_round), 8), std::max(filling, warp_size)}) {
      if (most > 1) add({.members = std::min(wanted, most), .terms = terms});
    }
  }

  void add_teams_across(const ir::Expr& reduction) {
    const int run = inner_run();
    const std::int64_t runs = outputs_ / run;
    if (runs < 2) return;
    // Enough neighbouring runs to cover two sectors.
    const int stride =
        power_of_two_for(runs, 1, std::min(4 * widest_run(problem_.output.type) / run, warp_size));
    const int filling = power_of_two_for(enough_threads_, runs, largest_team / stride);
    for (const int loads : {loads_in_flight, 2}) {
      const int members = power_of_two_for(term_count(reduction), loads, filling);
      if (members > 1 && term_count(reduction) > 9) {
        add({.run = run, .members = members, .member_stride = std::max(stride, warp_size / members)});
      }
    }
  }

  const Problem& problem_;
  std::vector<StoredAxis> levels_;
  std::int64_t outputs_;
  /// To hide the latency of memory.
  std::int64_t enough_threads_;
  std::vector<Schedule> schedules_;
};

}  // namespace

std::string to_string(const Schedule& schedule) {
  std::string name = fmt::format("run{}", schedule.run);
  if (schedule.merged_levels > 1) name += "_flat";
  if (schedule.row_level > 0) name += fmt::format("_rows{}", schedule.rows);
  if (schedule.threads_along_run > 0) name += "_transposed";
  if (schedule.members > 1) {
    name += fmt::format("_team{}_{}", schedule.members, schedule.runs_along_reduction() ? "along" : "across");
  }
  return name;
}

std::vector<Schedule> propose_schedules(const Problem& problem, const Target& target) {
  return Proposer(problem, target).propose();
}

}  // namespace netrun::backend::cuda
