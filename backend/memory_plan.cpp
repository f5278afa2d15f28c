#include "backend/memory_plan.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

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

/// For each owner, the one that may take its memory over, since it is an update that nothing reads past.
std::map<ir::ValueId, ir::ValueId> find_heirs(const ir::Graph& graph, std::span<const Access> accesses,
                                              const std::vector<ir::ValueId>& owners) {
  std::map<ir::ValueId, std::size_t> last_access;
  for (std::size_t time = 0; time < accesses.size(); ++time) {
    for (const ir::ValueId value : accesses[time].values) last_access[owners[value]] = time;
  }
  std::map<ir::ValueId, ir::ValueId> heirs;
  for (std::size_t time = 0; time < accesses.size(); ++time) {
    const Access& access = accesses[time];
    if (!access.update) continue;
    const ir::ValueId old = owners[access.update->first];
    const auto is_old = [&](ir::ValueId value) { return owners[value] == old; };
    if (last_access.at(old) == time && std::ranges::count_if(access.values, is_old) == 1 &&
        !holds_port(graph.outputs, owners, old))
      heirs.emplace(old, owners[access.update->second]);
  }
  return heirs;
}

/// Makes a step's output lie in the input that it updates, as a scatter's may. An input of the network is
/// written over only on the way to its own `store`.
void share_updated(const ir::Graph& graph, std::span<const Access> accesses,
                   std::vector<ir::ValueId>& owners) {
  if (std::ranges::none_of(accesses, [](const Access& access) { return access.update.has_value(); })) return;
  std::map<ir::ValueId, ir::ValueId> heirs = find_heirs(graph, accesses, owners);
  const auto last_heir = [&](ir::ValueId owner) {
    while (heirs.contains(owner)) owner = heirs.at(owner);
    return owner;
  };
  for (int input = 0; input < std::ssize(graph.inputs); ++input) {
    const ir::ValueId value = graph.inputs[input].value;
    const auto store = std::ranges::find(graph.outputs, std::optional(input), &ir::Port::alias);
    if (store == graph.outputs.end() || last_heir(value) != store->value) heirs.erase(value);
  }
  // A line of heirs that starts elsewhere must stay out of the input's buffer, which others may still read.
  for (const ir::Port& store : graph.outputs) {
    if (store.alias && last_heir(graph.inputs[*store.alias].value) != store.value)
      std::erase_if(heirs, [&](const auto& entry) { return entry.second == store.value; });
  }
  for (ir::ValueId& owner : owners) owner = last_heir(owner);
}

}  // namespace

Storage storage_of(const ir::Value& value) {
  const auto scalars = static_cast<std::size_t>(ir::storage_size(value.layout, value.shape).value());
  return {.strides = ir::values(ir::vector_strides(value.layout, value.shape)),
          .vectorized_dim = value.layout.vector_axis,
          .components_per_element = value.layout.lanes,
          .bytes = scalars * size_of(value.type)};
}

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
