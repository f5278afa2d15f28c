#include "api/calibration/graphs.h"

#include <algorithm>

#include "api/ranges.h"
#include "ir/passes/editing.h"
#include "ir/quantization.h"

namespace netrun::api {
namespace {

void remove_permits(ir::Graph& graph) {
  for (ir::Node& node : graph.nodes) {
    if (auto* call = std::get_if<ir::Call>(&node.operation)) ir::set_permit(*call, std::nullopt);
  }
}

/// The tensor of `site`, rounded to 8 bits if switch number `nth` is on.
ir::Formula switched_tensor(const ir::Graph& graph, const Site& site, ir::ValueId switches,
                            std::int64_t nth) {
  const ir::Value& value = graph.values[site.tensor];
  const double scale = ir::scale_for(value.range.value(), site.type);
  const auto [indices, exact] = ir::conversion_of(graph, site.tensor, value.type);
  const ir::Dequantization rounded{
      .codes = ir::Quantization{.value = exact, .type = site.type, .divides = false, .number = 1 / scale}
                   .expression(),
      .scale = ir::literal(scale, Type::f32)};
  const ir::Expr is_on = ir::read(switches, Type::boolean, std::vector<ir::Extent>{nth});
  return {indices, ir::select(is_on, rounded.expression(value.type), exact)};
}

}  // namespace

const std::string switches_port = "<calibration> switches";

std::string observed_port(const Site& site) { return "<calibration> " + site.name; }

std::vector<Site> find_sites(const ir::Graph& graph) {
  const std::vector<int> products = ir::quantizable_products(graph);
  std::vector<Site> sites;
  for (const auto& [position, layer] : name_layers(graph)) {
    const ir::Node& node = graph.nodes[position];
    const bool is_product = ir::is_product(node);
    if (is_product ? !std::ranges::binary_search(products, position) : products.empty()) continue;
    auto site = std::ranges::find(sites, node.inputs[0], &Site::tensor);
    if (site == sites.end()) site = sites.insert(site, {.tensor = node.inputs[0], .name = input_name(layer)});
    const ir::Permit permit = ir::permit_of(is_product ? node : graph.nodes[products.front()]).value();
    if (site->products.empty()) site->type = permit.type;
    if (!is_product) continue;
    site->products.push_back(position);
    site->is_required = site->is_required || permit.is_required;
  }
  return sites;
}

ir::Graph observing_graph(ir::Graph graph, const std::vector<Site>& sites) {
  remove_permits(graph);
  for (const Site& site : sites) graph.outputs.push_back({.name = observed_port(site), .value = site.tensor});
  return graph;
}

ir::Graph switchable_graph(ir::Graph graph, const std::vector<Site>& sites) {
  remove_permits(graph);
  const ir::Uses uses(graph);
  const ir::ValueId switches = graph.add_value({.type = Type::boolean, .shape = {std::ssize(sites)}});
  graph.inputs.push_back({.name = switches_port, .value = switches});
  for (std::int64_t nth = 0; nth < std::ssize(sites); ++nth) {
    const Site& site = sites[nth];
    const ir::Node product = graph.nodes[site.products.front()];
    const ir::ValueId switched = ir::add_formula(graph, switched_tensor(graph, site, switches, nth), product);
    // A convolution's input is stored in 8 bits alone, so a shortcut sees it rounded too.
    const bool is_sole = product.as<ir::Call>()->layer == "conv";
    for (const int reader : is_sole ? uses.consumers(site.tensor) : site.products)
      std::ranges::replace(graph.nodes[reader].inputs, site.tensor, switched);
  }
  ir::sort_nodes(graph);
  return graph;
}

ir::Graph quantized_graph(ir::Graph graph, const std::set<int>& kept) {
  const std::vector<int> products = ir::quantizable_products(graph);
  for (const int position : products) {
    ir::Node& node = graph.nodes[position];
    const ir::Permit required{.type = ir::permit_of(node).value().type, .is_required = true};
    ir::set_permit(std::get<ir::Call>(node.operation),
                   kept.contains(position) ? std::nullopt : std::optional(required));
  }
  return graph;
}

}  // namespace netrun::api
