#include "backend/cuda/codegen/threads.h"

#include <algorithm>
#include <bit>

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
  std::vector<std::int64_t> covered(cuts.size(), 1);
  const auto add = [&](std::size_t cut, const Extent& digit, std::int64_t extent) {
    positions[cut] = positions[cut] + digit * covered[cut];
    covered[cut] *= extent;
  };
  Extent lane = map.lane;
  const auto add_lanes = [&](std::size_t cut, int count) {
    add(cut, floor_mod(lane, count), count);
    lane = floor_div(lane, count);
  };
  const auto add_digit = [&](std::size_t cut, std::int64_t extent) {
    if (extent > 1) add(cut, map.digits.emplace_back(ir::Symbol::index("digit", extent)), extent);
    map.tiles *= extent;
  };
  for (std::size_t i = 0; i < cuts.size(); ++i) add_lanes(i, cuts[i].tile);
  for (std::size_t i = 0; i < cuts.size(); ++i) add_digit(i, cuts[i].threads);
  for (std::size_t i = 0; i < cuts.size(); ++i) add_lanes(i, cuts[i].repeats);
  for (std::size_t i = 0; i < cuts.size(); ++i) add_digit(i, cuts[i].rest());
  return positions;
}

void add_subscripts(ThreadMap& map, const Cut& cut, const Extent& position) {
  ir::Shape extents;
  for (const StoredAxis& level : cut.levels) extents.insert(extents.begin(), level.extent);
  std::vector<Extent> places = unravel(position, extents);
  for (const StoredAxis& level : cut.levels) {
    map.subscripts[level.axis] = map.subscripts[level.axis] + places.back() * level.scale;
    places.pop_back();
  }
  if (position.bounds().max >= cut.extent) map.margins.push_back(cut.extent - 1 - position);
}

}  // namespace

ThreadMap map_threads(const Problem& problem, const Schedule& schedule, const Target& target) {
  ThreadMap map{.member = ir::Symbol::index("member", schedule.members),
                .lane = ir::Symbol::index("lane", schedule.lanes()),
                .subscripts = std::vector<Extent>(problem.output.shape.size()),
                .tiles = 1};
  const std::vector<Extent> positions = add_digits(map, schedule.cuts);
  for (std::size_t i = 0; i < positions.size(); ++i) add_subscripts(map, schedule.cuts[i], positions[i]);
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
