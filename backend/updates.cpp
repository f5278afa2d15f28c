#include "backend/updates.h"

#include <algorithm>
#include <map>

#include "backend/aliases.h"

namespace netrun::backend {
namespace {

ir::ValueId add_store(ir::Graph& graph, const ir::Port& port) {
  ir::Value copy = graph.values[port.value];
  copy.name = port.name;
  copy.layout = {};
  return graph.add_node({.operation = ir::Primitive{.kind = ir::Primitive::Kind::store},
                         .inputs = {port.value},
                         .locations = {port.location}},
                        std::move(copy));
}

bool is_port(const std::vector<ir::Port>& ports, const std::vector<ir::ValueId>& owners, ir::ValueId owner) {
  return std::ranges::any_of(ports, [&](const ir::Port& port) { return owners[port.value] == owner; });
}

}  // namespace

bool is_aliased(const ir::Graph& graph, std::size_t input) {
  return std::ranges::count(graph.outputs, std::optional(static_cast<int>(input)), &ir::Port::alias) > 0;
}

void add_stores(ir::Graph& graph) {
  const auto has_alias = [](const ir::Port& port) { return port.alias.has_value(); };
  if (std::ranges::none_of(graph.outputs, has_alias)) return;
  const std::vector<ir::ValueId> owners = find_aliases(graph).owners;
  // What lies in an input might be written over by another store, as when two inputs swap.
  for (ir::Port& port : graph.outputs) {
    if (port.alias && is_port(graph.inputs, owners, owners[port.value])) port.value = add_store(graph, port);
  }
  for (ir::Port& port : graph.outputs) {
    if (port.alias) port.value = add_store(graph, port);
  }
}

void share_updated(const ir::Graph& graph, std::span<const Access> accesses,
                   std::vector<ir::ValueId>& owners) {
  if (std::ranges::none_of(accesses, [](const Access& access) { return access.update.has_value(); })) return;
  std::map<ir::ValueId, std::size_t> last_access;
  for (std::size_t time = 0; time < accesses.size(); ++time) {
    for (const ir::ValueId value : accesses[time].values) last_access[owners[value]] = time;
  }
  // For each owner, the one that may take its memory over.
  std::map<ir::ValueId, ir::ValueId> heirs;
  for (std::size_t time = 0; time < accesses.size(); ++time) {
    const Access& access = accesses[time];
    if (!access.update) continue;
    const ir::ValueId old = owners[access.update->first];
    const auto is_old = [&](ir::ValueId value) { return owners[value] == old; };
    if (last_access.at(old) == time && std::ranges::count_if(access.values, is_old) == 1 &&
        !is_port(graph.outputs, owners, old))
      heirs.emplace(old, owners[access.update->second]);
  }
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

}  // namespace netrun::backend
