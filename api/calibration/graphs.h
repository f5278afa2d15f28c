#pragma once

#include <set>
#include <string>
#include <vector>

#include "ir/graph.h"

// The variants of a network that calibration runs.

namespace netrun::api {

/// A tensor and the layers that read it. They change precision together, since otherwise it is stored twice.
struct Site {
  ir::ValueId tensor = -1;
  /// As a ranges file has it.
  std::string name;
  /// Positions of products. The input of a pool has none: its range only lets it stay in 8 bits.
  std::vector<int> products;
  Type type = Type::i8;
  /// By `@precision`.
  bool is_required = false;
};

std::vector<Site> find_sites(const ir::Graph& graph);

/// The names of the ports that the variants add. No port of a script starts so.
std::string observed_port(const Site& site);
extern const std::string switches_port;

/// All in floats, with the tensor of each site as a further output.
ir::Graph observing_graph(ir::Graph graph, const std::vector<Site>& sites);

/// All in floats, with a further input, `bool[sites]`, that says which tensors to round to 8 bits. One engine
/// can then try each site alone. The tensors have ranges.
ir::Graph switchable_graph(ir::Graph graph, const std::vector<Site>& sites);

/// In 8 bits wherever any device at any size might be, apart from the products at the positions in `kept`.
ir::Graph quantized_graph(ir::Graph graph, const std::set<int>& kept);

}  // namespace netrun::api
