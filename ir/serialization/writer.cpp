#include <algorithm>
#include <tuple>
#include <unordered_map>

#include "ir/control.h"
#include "ir/primitives.h"
#include "ir/serialization.h"
#include "ir/serialization/format.h"

namespace netrun::ir {
namespace {

template <class Item, class Function>
Json list_of(const std::vector<Item>& items, Function encode) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(encode(item));
  return list;
}

/// Gives the symbols of a graph their positions, which keep their order since it decides the order of terms.
class SymbolTable {
 public:
  explicit SymbolTable(const Graph& graph) {
    add(graph);
    std::size_t next = 0;
    for (auto& [symbol, position] : positions_) position = next++;
  }

  const std::map<Symbol, std::size_t>& positions() const { return positions_; }

 private:
  void add(const Symbol& symbol) {
    if (positions_.emplace(symbol, 0).second && symbol.is_index()) add(symbol.extent());
  }

  void add(const Extent& extent) {
    for (const Symbol& symbol : extent.symbols()) add(symbol);
  }

  void add(const Expr& root) {
    visit(root, [&](const Expr& node) {
      for (const Symbol& index : node->indices) add(index);
    });
  }

  void add(const LayerUse& use) {
    for (const Extent& extent : extents_in(use.arguments)) add(extent);
  }

  void add(const Graph& graph) {
    for (const Dimension& dimension : graph.dimensions) add(dimension.symbol);
    for (const Check& check : graph.checks) add(check.condition);
    for (const Node& node : graph.nodes) {
      for (const auto& inner : graphs_in(node)) add(*inner);
      if (node.layer_use) add(*node.layer_use);
      if (const auto* measure = node.as<Measure>()) add(measure->symbol);
      if (const auto* branch = node.as<Branch>()) add(branch->condition);
      if (const auto* formula = node.as<Formula>()) {
        for (const Symbol& index : formula->indices) add(index);
        add(formula->body);
      }
    }
  }

  std::map<Symbol, std::size_t> positions_;
};

/// A list that holds each distinct entry once.
class Table {
 public:
  std::size_t add(Json entry) {
    const auto [found, is_new] = positions_.emplace(Json::to_cbor(entry), entries_.size());
    if (is_new) entries_.push_back(std::move(entry));
    return found->second;
  }

  const Json& entries() const { return entries_; }

 private:
  Json entries_ = Json::array();
  std::map<std::vector<std::uint8_t>, std::size_t> positions_;
};

class Writer {
 public:
  explicit Writer(const Graph& graph) : symbols_(graph) { graphs_.push_back(encode_graph(graph)); }

  SerializedGraph finish() {
    Json symbols = Json::array();
    for (const auto& [symbol, position] : symbols_.positions()) {
      symbols.push_back(symbol.is_index()
                            ? Json::array({symbol.name(), encode_extent(symbol.extent())})
                            : Json::array({symbol.name(), symbol.range().min, symbol.range().max}));
    }
    const std::vector<std::uint8_t> bytes = Json::to_cbor({{"version", format_version},
                                                           {"symbols", symbols},
                                                           {"sources", sources_.entries()},
                                                           {"locations", locations_.entries()},
                                                           {"layers", layers_},
                                                           {"graphs", graphs_}});
    const auto view = std::as_bytes(std::span(bytes));
    return {{view.begin(), view.end()}, std::move(constants_)};
  }

 private:
  Json encode_symbol(const Symbol& symbol) const { return symbols_.positions().at(symbol); }

  Json encode_symbols(const std::vector<Symbol>& symbols) const {
    return list_of(symbols, [&](const Symbol& symbol) { return encode_symbol(symbol); });
  }

  Json encode_extent(const Extent& extent) const {
    if (extent.constant()) return extent.offset();
    Json sum = Json::array({extent.offset()});
    for (const Term& term : extent.terms()) {
      Json product = Json::array({term.coefficient});
      for (const auto& [kind, symbol, left, right] : term.factors) {
        product.push_back(symbol ? encode_symbol(*symbol)
                                 : Json::array({factor_kinds[static_cast<std::size_t>(kind)],
                                                encode_extent(left), encode_extent(right)}));
      }
      sum.push_back(std::move(product));
    }
    return sum;
  }

  Json encode_shape(const Shape& shape) const {
    return list_of(shape, [&](const Extent& extent) { return encode_extent(extent); });
  }

  Json encode_expr(const Expr& root) const {
    Json table = Json::array();
    std::unordered_map<const ExprNode*, std::size_t> positions;
    visit(root, [&](const Expr& node) {
      Json entry = Json::array(
          {to_string(node->op), to_string(node->type),
           list_of(node->arguments, [&](const Expr& argument) { return positions.at(argument.get()); })});
      if (node->op == Op::literal) entry.push_back(node->number);
      if (node->op == Op::integer || node->op == Op::checked_index)
        entry.push_back(encode_extent(node->extent));
      if (node->op == Op::read) entry.push_back(node->operand);
      if (is_reduction(node->op)) entry.push_back(encode_symbols(node->indices));
      positions.emplace(node.get(), table.size());
      table.push_back(std::move(entry));
    });
    return table;
  }

  Json encode_source(const Source& source) {
    if (!source_positions_.contains(&source))
      source_positions_[&source] = sources_.add(Json::array({source.path, source.text}));
    return source_positions_[&source];
  }

  Json encode_location(const Location& location) {
    const Json caller = location.caller ? encode_location(*location.caller) : Json();
    const Json source = location.source ? encode_source(*location.source) : Json();
    return locations_.add(Json::array({source, location.line, location.column, location.layer, caller}));
  }

  Json encode_constant(const Tensor& tensor) {
    // The first few bytes tell nearly all tensors apart without reading the rest.
    const std::vector<std::byte> start(tensor.data(),
                                       tensor.data() + std::min<std::size_t>(tensor.bytes(), 64));
    std::vector<std::size_t>& similar = similar_constants_[{tensor.type(), tensor.shape(), start}];
    for (const std::size_t position : similar) {
      if (tensor.has_bytes_of(constants_[position])) return position;
    }
    similar.push_back(constants_.size());
    constants_.push_back(tensor);
    return similar.back();
  }

  Json encode_attribute(const Attribute& attribute) const {
    if (const auto* extent = std::get_if<Extent>(&attribute)) return {{"extent", encode_extent(*extent)}};
    if (const auto* shape = std::get_if<Shape>(&attribute)) return encode_shape(*shape);
    if (const auto* text = std::get_if<std::string>(&attribute)) return *text;
    if (const auto* number = std::get_if<double>(&attribute)) return *number;
    return std::get<bool>(attribute);
  }

  Json encode_inner(const Graph& graph) {
    if (!definition_positions_.contains(&graph)) {
      graphs_.push_back(encode_graph(graph));
      definition_positions_[&graph] = graphs_.size() - 1;
    }
    return definition_positions_[&graph];
  }

  static Json encode_primitive(const Primitive& primitive) {
    return Json::array({to_string(primitive.kind), primitive.axis,
                        primitive.combine ? Json(to_string(*primitive.combine)) : Json(), primitive.reverse,
                        primitive.exclusive, primitive.message});
  }

  /// A stage is never stored: only `specialize` makes one.
  void encode_control(const Node& node, Json& entry) {
    if (const auto* branch = node.as<Branch>()) {
      entry["branch"] = Json::array(
          {encode_expr(branch->condition), encode_inner(*branch->then), encode_inner(*branch->otherwise)});
    }
    if (const auto* loop = node.as<Loop>()) {
      entry["loop"] = Json::array({encode_inner(*loop->body), loop->carried,
                                   loop->count ? encode_extent(*loop->count) : Json(), loop->is_conditional});
    }
    if (const auto* measure = node.as<Measure>()) entry["measure"] = encode_symbol(measure->symbol);
  }

  Json encode_attributes(const std::map<std::string, Attribute>& attributes) const {
    Json object = Json::object();
    for (const auto& [name, attribute] : attributes) object[name] = encode_attribute(attribute);
    return object;
  }

  Json encode_call(const Call& call) {
    return Json::array({call.layer, encode_attributes(call.attributes), encode_inner(*call.definition)});
  }

  Json encode_layer_use(const LayerUse& use) {
    const auto [entry, is_new] = layer_positions_.emplace(&use, layers_.size());
    if (is_new) layers_.push_back(Json::array({use.kind, encode_attributes(use.arguments)}));
    return entry->second;
  }

  Json encode_node(const Node& node) {
    Json entry{{"in", node.inputs}, {"out", node.outputs}};
    entry["at"] =
        list_of(node.locations, [&](const Location& location) { return encode_location(location); });
    if (const auto* constant = node.as<Constant>()) {
      entry["constant"] = encode_constant(constant->tensor);
      if (!constant->weight.empty()) entry["weight"] = constant->weight;
    }
    if (node.layer_use) entry["layer"] = encode_layer_use(*node.layer_use);
    if (const auto* formula = node.as<Formula>())
      entry["formula"] = Json::array({encode_symbols(formula->indices), encode_expr(formula->body)});
    if (const auto* call = node.as<Call>()) entry["call"] = encode_call(*call);
    if (const auto* primitive = node.as<Primitive>()) entry["primitive"] = encode_primitive(*primitive);
    encode_control(node, entry);
    if (!node.name.empty()) entry["name"] = node.name;
    if (!node.metadata.empty()) entry["metadata"] = node.metadata;
    if (node.allows_tf32) entry["tf32"] = true;
    return entry;
  }

  Json encode_value(const Value& value) const {
    Json entry{{"type", to_string(value.type)}, {"shape", encode_shape(value.shape)}};
    if (!value.name.empty()) entry["name"] = value.name;
    if (value.range) entry["range"] = Json::array({value.range->min, value.range->max});
    if (const Layout& layout = value.layout; layout != Layout{}) {
      entry["layout"] =
          Json::array({layout.order, layout.vector_axis, layout.lanes, layout.row_axis, layout.row_multiple});
    }
    return entry;
  }

  Json encode_port(const Port& port) {
    Json entry{{"name", port.name},
               {"value", port.value},
               {"formats", list_of(port.formats, [](Format format) { return to_string(format); })},
               {"labels", port.labels},
               {"at", encode_location(port.location)}};
    if (port.is_broadcast) entry["broadcast"] = true;
    if (port.on_host) entry["host"] = true;
    if (port.alias) entry["alias"] = *port.alias;
    if (port.contents) entry["contents"] = encode_shape(*port.contents);
    return entry;
  }

  Json encode_graph(const Graph& graph) {
    const auto port = [&](const Port& item) { return encode_port(item); };
    const auto dimension = [&](const Dimension& item) {
      return Json::array({encode_symbol(item.symbol), item.tuned, encode_location(item.location)});
    };
    const auto check = [&](const Check& item) {
      return Json::array({encode_expr(item.condition), item.message, encode_location(item.location)});
    };
    return {{"values", list_of(graph.values, [&](const Value& value) { return encode_value(value); })},
            {"nodes", list_of(graph.nodes, [&](const Node& node) { return encode_node(node); })},
            {"inputs", list_of(graph.inputs, port)},
            {"outputs", list_of(graph.outputs, port)},
            {"dimensions", list_of(graph.dimensions, dimension)},
            {"checks", list_of(graph.checks, check)}};
  }

  SymbolTable symbols_;
  Table sources_;
  Table locations_;
  Json layers_ = Json::array();
  Json graphs_ = Json::array();
  std::vector<Tensor> constants_;
  std::map<const Source*, std::size_t> source_positions_;
  std::map<const LayerUse*, std::size_t> layer_positions_;
  std::map<const Graph*, std::size_t> definition_positions_;
  std::map<std::tuple<Type, std::vector<std::int64_t>, std::vector<std::byte>>, std::vector<std::size_t>>
      similar_constants_;
};

}  // namespace

SerializedGraph serialize(const Graph& graph) { return Writer(graph).finish(); }

}  // namespace netrun::ir
