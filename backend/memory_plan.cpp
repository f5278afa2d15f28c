#include "backend/memory_plan.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "backend/plan.h"
#include "backend/updates.h"

namespace netrun::backend {
namespace {

std::size_t peak_of(std::span<const Block> blocks) {
  std::map<int, std::ptrdiff_t> changes;
  for (const Block& block : blocks) {
    changes[block.first] += static_cast<std::ptrdiff_t>(align_block(block.bytes));
    changes[block.last + 1] -= static_cast<std::ptrdiff_t>(align_block(block.bytes));
  }
  std::ptrdiff_t live = 0;
  std::ptrdiff_t peak = 0;
  for (const auto& [time, change] : changes) peak = std::max(peak, live += change);
  return static_cast<std::size_t>(peak);
}

/// Puts each block in turn at the lowest offset that is free for its whole life. A run therefore keeps
/// returning to the low addresses that it has just freed, which are the ones still in the cache.
Arena place_in_order(std::span<const Block> blocks, const std::vector<std::size_t>& order) {
  Arena arena{.offsets = std::vector<std::size_t>(blocks.size())};
  std::multimap<std::size_t, const Block*> placed;
  for (const std::size_t i : order) {
    const Block& block = blocks[i];
    if (block.bytes == 0) continue;
    std::size_t offset = 0;
    for (const auto& [start, other] : placed) {
      if (start >= offset + block.bytes) break;
      const bool coexist = other->first <= block.last && block.first <= other->last;
      if (coexist) offset = std::max(offset, start + align_block(other->bytes));
    }
    placed.emplace(offset, &block);
    arena.offsets[i] = offset;
    arena.bytes = std::max(arena.bytes, offset + align_block(block.bytes));
  }
  return arena;
}

double duration_of(const Block& block) { return block.last - block.first + 1; }

/// The highest goes first. Size alone nearly always reaches the peak; the others cover its bad cases.
using Priority = double (*)(const Block&);
constexpr std::array<Priority, 5> priorities{
    [](const Block& block) { return static_cast<double>(block.bytes); },
    [](const Block& block) { return static_cast<double>(block.bytes) * duration_of(block); },
    duration_of,
    [](const Block& block) { return -static_cast<double>(block.first); },
    [](const Block& block) { return static_cast<double>(block.last); },
};

}  // namespace

Arena pack_blocks(std::span<const Block> blocks) {
  const std::size_t peak = peak_of(blocks);
  std::optional<Arena> best;
  for (const Priority priority : priorities) {
    std::vector<std::size_t> order(blocks.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{}, [&](std::size_t i) { return priority(blocks[i]); });
    Arena arena = place_in_order(blocks, order);
    if (!best || arena.bytes < best->bytes) best = std::move(arena);
    if (best->bytes == peak) break;
  }
  best->peak_bytes = peak;
  return *best;
}

MemoryPlan plan_memory(const ir::Graph& graph, std::span<const Access> accesses) {
  return plan_memory(graph, accesses, find_aliases(graph));
}

MemoryPlan plan_memory(const ir::Graph& graph, std::span<const Access> accesses, const Aliases& aliases) {
  std::vector<ir::ValueId> owners = aliases.owners;
  share_updated(graph, accesses, owners);
  MemoryPlan plan{.places = std::vector<Place>(graph.values.size())};
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    plan.places[graph.inputs[i].value] = {Place::Kind::input, i};
  }
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    const ir::Port& port = graph.outputs[i];
    plan.places[owners[port.value]] = port.alias
                                          ? Place{Place::Kind::input, static_cast<std::size_t>(*port.alias)}
                                          : Place{Place::Kind::output, i};
  }

  // The first blocks are the workspaces.
  std::vector<Block> blocks;
  for (int time = 0; const Access& access : accesses) {
    blocks.push_back({access.workspace, time, time + access.linger});
    ++time;
  }
  std::map<ir::ValueId, std::size_t> block_of;
  for (std::size_t time = 0; time < accesses.size(); ++time) {
    const Block moment = blocks[time];
    for (const ir::ValueId value : accesses[time].values) {
      const ir::ValueId owner = owners[value];
      if (plan.places[owner].kind != Place::Kind::nowhere) continue;
      const auto [entry, is_new] = block_of.emplace(owner, blocks.size());
      if (is_new) blocks.push_back({storage_of(graph.values[owner]).bytes, moment.first, moment.last});
      blocks[entry->second].last = std::max(blocks[entry->second].last, moment.last);
    }
  }

  const Arena arena = pack_blocks(blocks);
  for (const auto& [owner, block] : block_of) plan.places[owner] = {Place::Kind::arena, arena.offsets[block]};
  for (std::size_t value = 0; value < owners.size(); ++value) {
    plan.places[value] = plan.places[owners[value]];
    plan.places[value].position += aliases.offsets[value];
  }
  plan.workspaces.assign(arena.offsets.begin(), arena.offsets.begin() + std::ssize(accesses));
  plan.arena_bytes = arena.bytes;
  plan.peak_bytes = arena.peak_bytes;
  return plan;
}

}  // namespace netrun::backend
