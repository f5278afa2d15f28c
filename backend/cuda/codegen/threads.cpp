#include "backend/cuda/codegen/threads.h"

#include <algorithm>
#include <bit>
#include <utility>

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

/// Adds the digits to `map`, and returns its position along each level of these extents.
std::vector<Extent> add_digits(ThreadMap& map, const Schedule& schedule, std::vector<std::int64_t> extents) {
  std::vector<Extent> positions(extents.size());
  std::vector<std::int64_t> covered(extents.size(), 1);
  const auto add = [&](std::size_t level, const Extent& digit, std::int64_t extent) {
    positions[level] = positions[level] + digit * covered[level];
    covered[level] *= extent;
  };
  const auto add_digit = [&](std::size_t level, std::int64_t extent) {
    if (extent > 1) add(level, map.digits.emplace_back(ir::Symbol::index("digit", extent)), extent);
  };
  if (extents.empty()) return positions;
  add(0, floor_mod(map.lane, schedule.run), schedule.run);
  add(schedule.row_level, floor_div(map.lane, schedule.run), schedule.rows);
  if (schedule.threads_along_run > 0) {
    add_digit(0, schedule.threads_along_run);
    add_digit(schedule.row_level, extents[schedule.row_level] / schedule.rows);
  }
  for (std::size_t level = 0; level < extents.size(); ++level)
    add_digit(level, extents[level] / covered[level]);
  return positions;
}

std::vector<Extent> output_subscripts(ThreadMap& map, const Schedule& schedule, const ir::Value& output) {
  const std::vector<StoredAxis> levels = stored_axes(output);
  std::vector<std::int64_t> extents;
  for (const StoredAxis& level : levels) extents.push_back(level.extent);
  ir::Shape merged;
  for (int level = 0; level < schedule.merged_levels && !levels.empty(); ++level) {
    merged.insert(merged.begin(), std::exchange(extents[level], 1));
  }
  if (!levels.empty()) extents[0] = volume(merged).value();

  std::vector<Extent> positions = add_digits(map, schedule, extents);
  if (!levels.empty()) std::ranges::reverse_copy(unravel(positions[0], merged), positions.begin());
  std::vector<Extent> subscripts(output.shape.size());
  for (std::size_t level = 0; level < levels.size(); ++level) {
    Extent& subscript = subscripts[levels[level].axis];
    subscript = subscript + positions[level] * levels[level].scale;
  }
  return subscripts;
}

}  // namespace

ThreadMap map_threads(const Problem& problem, const Schedule& schedule, const Target& target) {
  ThreadMap map{.member = ir::Symbol::index("member", schedule.members),
                .lane = ir::Symbol::index("lane", schedule.lanes())};
  map.subscripts = output_subscripts(map, schedule, problem.output);
  map.tiles = storage_size(problem.output.layout, problem.output.shape).value() / schedule.lanes();
  const std::int64_t threads =
      (ir::ceil_div(map.tiles, schedule.member_stride) * schedule.member_stride).value() * schedule.members;
  map.block_threads = choose_block(threads, schedule, target);
  map.blocks = ir::ceil_div(threads, map.block_threads).value();
  return map;
}

ir::Substitution place_of(const ThreadMap& map, const Schedule& schedule, const Extent& thread) {
  ir::Shape radices;
  for (const ir::Symbol& digit : map.digits) radices.insert(radices.begin(), digit.extent());
  const std::vector<Extent> digits = unravel(minimum(tile_of(schedule, thread), map.tiles - 1), radices);
  ir::Substitution place{
      {map.member, floor_mod(floor_div(thread, schedule.member_stride), schedule.members)}};
  for (std::size_t i = 0; i < digits.size(); ++i) place.emplace(map.digits[i], digits[digits.size() - 1 - i]);
  return place;
}

ir::Expr stores_tile(const ThreadMap& map, const Schedule& schedule, const Extent& thread) {
  const auto below = [](const Extent& a, const Extent& b) {
    return binary(ir::Op::less, integer(a), integer(b));
  };
  return binary(ir::Op::bit_and, below(tile_of(schedule, thread), map.tiles), below(map.member, 1));
}

}  // namespace netrun::backend::cuda
