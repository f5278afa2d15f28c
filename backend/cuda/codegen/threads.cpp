#include "backend/cuda/codegen/threads.h"

#include <algorithm>
#include <bit>

#include "ir/analysis.h"

namespace netrun::backend::cuda {
namespace {

using ir::Extent;

/// Small problems get small blocks, which spread over more multiprocessors.
int choose_block(std::int64_t threads, const Schedule& schedule, const Target& target) {
  const auto share = static_cast<std::uint64_t>(threads / target.multiprocessors);
  const int largest = schedule.lanes() > 16 ? 128 : 256;
  const int size = static_cast<int>(std::clamp<std::uint64_t>(std::bit_floor(share), warp_size, largest));
  return std::max(size, schedule.members * schedule.member_stride);
}

Extent tile_of(const Schedule& schedule, const Extent& thread) {
  const int stride = schedule.member_stride;
  return floor_div(thread, stride * schedule.members) * stride + floor_mod(thread, stride);
}

/// Adds the digits to `map`, and returns its position along each cut.
std::vector<Extent> add_digits(ThreadMap& map, const std::vector<Cut>& cuts) {
  std::vector<Extent> positions(cuts.size());
  std::vector<Extent> covered(cuts.size(), 1);
  const auto add = [&](std::size_t cut, const Extent& digit, const Extent& extent) {
    positions[cut] = positions[cut] + digit * covered[cut];
    covered[cut] = covered[cut] * extent;
  };
  Extent lane = map.lane;
  const auto add_lanes = [&](std::size_t cut, int count) {
    add(cut, floor_mod(lane, count), count);
    lane = floor_div(lane, count);
  };
  const auto add_digit = [&](std::size_t cut, const Extent& extent) {
    if (extent != 1) add(cut, map.digits.emplace_back(ir::Symbol::index("digit", extent)), extent);
    map.tiles = map.tiles * extent;
  };
  for (std::size_t i = 0; i < cuts.size(); ++i) add_lanes(i, cuts[i].tile);
  for (std::size_t i = 0; i < cuts.size(); ++i) add_digit(i, cuts[i].threads);
  for (std::size_t i = 0; i < cuts.size(); ++i) add_lanes(i, cuts[i].repeats);
  for (std::size_t i = 0; i < cuts.size(); ++i) add_digit(i, cuts[i].rest());
  return positions;
}

Places places_at(const Problem& problem, const std::vector<Cut>& cuts, const std::vector<Extent>& positions) {
  Places places{std::vector<Extent>(problem.output.shape.size())};
  for (std::size_t i = 0; i < cuts.size(); ++i) {
    ir::Shape extents;
    for (const StoredAxis& level : cuts[i].levels) extents.insert(extents.begin(), level.extent);
    std::vector<Extent> parts = unravel(positions[i], extents);
    for (const StoredAxis& level : cuts[i].levels) {
      places.subscripts[level.axis] = places.subscripts[level.axis] + parts.back() * level.scale;
      parts.pop_back();
    }
    if (const Extent margin = cuts[i].size - 1 - positions[i]; margin.bounds().min < 0)
      places.margins.push_back(margin);
  }
  return places;
}

/// Threads take turns at runs of the block's tile, first by columns and then by rows.
void map_exchange(ThreadMap& map, const Problem& problem, const Schedule& schedule,
                  const Exchange& exchange) {
  const ir::Symbol thread = map.digits.emplace_back(ir::Symbol::index("digit", Exchange::threads));
  std::vector<Extent> corner;
  map.blocks = 1;
  for (const Cut& cut : schedule.cuts) {
    const Extent tiles = ceil_div(cut.size, cut.tile);
    corner.push_back(
        tiles != 1 ? map.digits.emplace_back(ir::Symbol::index("digit", tiles)) * Extent(cut.tile) : 0);
    map.blocks = map.blocks * tiles;
  }
  map.block_threads = Exchange::threads;
  map.tiles = map.blocks * Exchange::threads;

  const int columns = schedule.cuts[0].tile;
  const int rows = schedule.cuts[exchange.along_input].tile;
  // Rows that start in the same bank would make a column slow to write.
  const int pitch = columns % 16 == 0 ? columns + std::max(exchange.output_run, 2) : columns;
  const auto place = [&](int run, bool by_columns, Places& in_output, Places& in_shared) {
    const Extent number =
        (floor_div(map.lane, run) * Exchange::threads + thread) * run + floor_mod(map.lane, run);
    const Extent column = by_columns ? floor_div(number, rows) : floor_mod(number, columns);
    const Extent row = by_columns ? floor_mod(number, rows) : floor_div(number, columns);
    std::vector<Extent> positions = corner;
    positions[0] = positions[0] + column;
    positions[exchange.along_input] = positions[exchange.along_input] + row;
    in_output = places_at(problem, schedule.cuts, positions);
    in_shared = {{row * pitch + column}, {rows * columns - 1 - number}};
    // Inside the tile, only a cut that the tiles overshoot needs a margin of its own.
    in_output.margins = in_shared.margins;
    for (std::size_t i = 0; i < positions.size(); ++i) {
      const Cut& cut = schedule.cuts[i];
      if (!cut.size.divisible_by(cut.tile)) in_output.margins.push_back(cut.size - 1 - positions[i]);
    }
  };
  place(exchange.input_run, true, map.computed, map.written);
  place(exchange.output_run, false, map.stored, map.read);
  map.shared_elements = ir::ceil_div(map.read.subscripts[0].bounds().max + 1, 16).value() * 16;
}

/// `radices` are the extents of the digits.
ir::Substitution place_among(const ThreadMap& map, const Schedule& schedule, const Extent& thread,
                             ir::Shape radices) {
  std::ranges::reverse(radices);
  const std::vector<Extent> digits =
      unravel(minimum(tile_of(schedule, thread), maximum(volume(radices) - 1, 0)), radices);
  ir::Substitution place{
      {map.member, floor_mod(floor_div(thread, schedule.member_stride), schedule.members)}};
  for (std::size_t i = 0; i < digits.size(); ++i) place.emplace(map.digits[i], digits[digits.size() - 1 - i]);
  return place;
}

}  // namespace

ThreadMap map_threads(const Problem& problem, const Schedule& schedule, const Target& target) {
  ThreadMap map{.member = ir::Symbol::index("member", schedule.members),
                .lane = ir::Symbol::index("lane", schedule.lanes()),
                .tiles = 1};
  if (schedule.exchange) {
    map_exchange(map, problem, schedule, *schedule.exchange);
    return map;
  }
  map.computed = map.stored = places_at(problem, schedule.cuts, add_digits(map, schedule.cuts));
  const Extent threads =
      ceil_div(map.tiles, schedule.member_stride) * schedule.member_stride * schedule.members;
  map.block_threads = choose_block(threads.typical(), schedule, target);
  map.blocks = ceil_div(threads, map.block_threads);
  return map;
}

ir::Substitution place_of(const ThreadMap& map, const Schedule& schedule, const Extent& thread) {
  return place_among(map, schedule, thread, ir::shape_of(map.digits));
}

ir::Substitution typical_place_of(const ThreadMap& map, const Schedule& schedule, std::int64_t thread) {
  ir::Shape radices;
  for (const ir::Symbol& digit : map.digits) radices.emplace_back(digit.extent().typical());
  return place_among(map, schedule, thread, radices);
}

ir::Expr stores_tile(const ThreadMap& map, const Schedule& schedule, const Extent& thread) {
  const auto below = [](const Extent& a, const Extent& b) {
    return binary(ir::Op::less, integer(a), integer(b));
  };
  return binary(ir::Op::bit_and, below(tile_of(schedule, thread), map.tiles), below(map.member, 1));
}

}  // namespace netrun::backend::cuda
