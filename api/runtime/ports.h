#pragma once

#include <netrun/tensor.h>

#include <string>
#include <vector>

#include "ir/graph.h"

namespace netrun::api {

/// The position of a port. An unknown name is an `Error` that lists the known ones.
std::size_t find_input(const ir::Graph& graph, const std::string& name);
std::size_t find_output(const ir::Graph& graph, const std::string& name);

/// Calls `action`, and moves an `Error` from it to the line that declares `port`.
template <class Action>
auto at_port(const ir::Port& port, Action action) {
  try {
    return action();
  } catch (const Error& error) {
    throw Error(ir::diagnose(port.location, error.diagnostics().front().message));
  }
}

/// Throws unless `names` are exactly the graph's inputs.
void check_input_names(const ir::Graph& graph, const std::vector<std::string>& names);

/// `tensor` as the input's type. A value whose meaning that would change is an `Error` at the input's line.
Tensor convert_input(const ir::Graph& graph, const ir::Port& port, const Tensor& tensor);

/// Every input, converted.
Tensors convert_inputs(const ir::Graph& graph, const Tensors& inputs);

template <class Map>
std::vector<std::string> names_in(const Map& map) {
  std::vector<std::string> names;
  names.reserve(map.size());
  for (const auto& entry : map) names.push_back(entry.first);
  return names;
}

}  // namespace netrun::api
