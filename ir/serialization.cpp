// A graph is a CBOR map of tables, whose entries refer to earlier entries by position:
//
//   symbols    [name, min, max] for a dimension or [name, extent] for an index, in order of creation
//   sources    [path, text]
//   locations  [source, line, column, layer, caller], with null for what is missing
//   layers     [kind, arguments] for each use of a library layer
//   graphs     the definitions of calls and the bodies of branches and loops, and last the graph itself
//
// An extent is an integer or [offset, [coefficient, factor...]...], and a factor is a symbol's position or
// [kind, left, right]. An expression is a table of [op, type, arguments, detail] that ends with its root.
// Enumerations are stored by name. Add to the format with new keys, and keep reading the old ones.

#include "ir/serialization.h"

#include <fmt/format.h>
#include <netrun/error.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>
#include <tuple>
#include <unordered_map>

#include "ir/control.h"
#include "ir/primitives.h"
#include "ir/verifier.h"

namespace netrun::ir {
namespace {

using Json = nlohmann::json;

constexpr int format_version = 1;
// In the order of `Factor::Kind`.
constexpr auto factor_kinds =
    std::to_array<std::string_view>({"symbol", "floor_div", "floor_mod", "minimum", "maximum"});

template <class Item, class Function>
Json list_of(const std::vector<Item>& items, Function encode) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(encode(item));
  return list;
}

template <class Function>
auto vector_of(const Json& list, Function decode) {
  std::vector<decltype(decode(list))> items;
  for (const Json& item : list.get_ref<const Json::array_t&>()) items.push_back(decode(item));
  return items;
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
    for (const auto& [name, argument] : use.arguments) {
      if (const auto* extent = std::get_if<Extent>(&argument)) add(*extent);
      if (const auto* shape = std::get_if<Shape>(&argument)) {
        for (const Extent& extent : *shape) add(extent);
      }
    }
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
      const std::byte* other = constants_[position].data();
      if (start.empty() || other == tensor.data() || std::memcmp(other, tensor.data(), tensor.bytes()) == 0)
        return position;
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

/// The CBOR parser recurses, so damaged data could overflow the stack unless its depth is measured first.
class DepthLimit : public Json::json_sax_t {
 public:
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool key(string_t& /*value*/) override { return true; }
  bool start_object(std::size_t /*size*/) override { return --room_ > 0; }
  bool start_array(std::size_t /*size*/) override { return --room_ > 0; }
  bool end_object() override { return ++room_ > 0; }
  bool end_array() override { return ++room_ > 0; }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  int room_ = 1000;
};

template <class Enum>
Enum decode_name(const Json& name, std::optional<Enum> (*parse)(std::string_view)) {
  const auto& text = name.get_ref<const std::string&>();
  if (const std::optional<Enum> value = parse(text)) return *value;
  throw Error(fmt::format("the name {:?} is unknown", text));
}

template <class Items>
const auto& entry_at(const Items& items, const Json& position) {
  const auto index = position.get<std::size_t>();
  if (index >= items.size()) throw Error("it refers to an entry that is missing");
  return items[index];
}

class Reader {
 public:
  explicit Reader(std::span<const Tensor> constants) : constants_(constants) {}

  Graph read(const Json& root) {
    for (const Json& entry : root.at("symbols")) {
      symbols_.push_back(entry.size() == 2 ? Symbol::index(entry.at(0), decode_extent(entry.at(1)))
                                           : Symbol::dimension(entry.at(0), {entry.at(1), entry.at(2)}));
      if (symbols_.back().range().min > symbols_.back().range().max) throw Error("a dimension has no range");
    }
    for (const Json& entry : root.at("sources"))
      sources_.push_back(std::make_shared<const Source>(Source{entry.at(0), entry.at(1)}));
    for (const Json& entry : root.at("locations")) {
      Location location{.line = entry.at(1), .column = entry.at(2), .layer = entry.at(3)};
      if (!entry.at(0).is_null()) location.source = entry_at(sources_, entry.at(0));
      if (!entry.at(4).is_null()) location.caller = entry_at(locations_, entry.at(4));
      locations_.push_back(std::make_shared<const Location>(std::move(location)));
    }
    for (const Json& entry : root.value("layers", Json::array()))
      layers_.push_back(
          std::make_shared<const LayerUse>(LayerUse{entry.at(0), decode_attributes(entry.at(1))}));
    for (const Json& entry : root.at("graphs"))
      graphs_.push_back(std::make_shared<const Graph>(decode_graph(entry)));
    if (graphs_.empty()) throw Error("it is empty");
    return *graphs_.back();
  }

 private:
  std::vector<Symbol> decode_symbols(const Json& list) const {
    return vector_of(list, [&](const Json& position) { return entry_at(symbols_, position); });
  }

  Extent decode_factor(const Json& factor) const {
    if (factor.is_number()) return entry_at(symbols_, factor);
    const auto* kind = std::find(factor_kinds.begin(), factor_kinds.end(), factor.at(0).get<std::string>());
    if (kind == factor_kinds.end()) throw Error("an extent has an unknown operation");
    return apply(static_cast<Factor::Kind>(kind - factor_kinds.begin()), decode_extent(factor.at(1)),
                 decode_extent(factor.at(2)));
  }

  Extent decode_extent(const Json& terms) const {
    if (terms.is_number()) return terms.get<std::int64_t>();
    Extent sum = terms.at(0).get<std::int64_t>();
    for (std::size_t t = 1; t < terms.size(); ++t) {
      Extent product = terms[t].at(0).get<std::int64_t>();
      for (std::size_t f = 1; f < terms[t].size(); ++f) product = product * decode_factor(terms[t][f]);
      sum = sum + product;
    }
    return sum;
  }

  Shape decode_shape(const Json& list) const {
    return vector_of(list, [&](const Json& extent) { return decode_extent(extent); });
  }

  Expr decode_expr(const Json& table) const {
    std::vector<Expr> nodes;
    for (const Json& entry : table) {
      ExprNode node{.op = decode_name(entry.at(0), parse_op), .type = decode_name(entry.at(1), parse_type)};
      if (node.op == Op::literal) node.number = entry.at(3);
      if (node.op == Op::integer || node.op == Op::checked_index) node.extent = decode_extent(entry.at(3));
      if (node.op == Op::read) node.operand = entry.at(3);
      if (is_reduction(node.op)) node.indices = decode_symbols(entry.at(3));
      nodes.push_back(rebuild(
          node, vector_of(entry.at(2), [&](const Json& position) { return entry_at(nodes, position); })));
    }
    if (nodes.empty()) throw Error("an expression is empty");
    return nodes.back();
  }

  Location decode_location(const Json& position) const { return *entry_at(locations_, position); }

  Attribute decode_attribute(const Json& attribute) const {
    if (attribute.is_object()) return decode_extent(attribute.at("extent"));
    if (attribute.is_array()) return decode_shape(attribute);
    if (attribute.is_string()) return attribute.get<std::string>();
    if (attribute.is_boolean()) return attribute.get<bool>();
    return attribute.get<double>();
  }

  std::map<std::string, Attribute> decode_attributes(const Json& object) const {
    std::map<std::string, Attribute> attributes;
    for (const auto& [name, attribute] : object.get_ref<const Json::object_t&>())
      attributes.emplace(name, decode_attribute(attribute));
    return attributes;
  }

  static Primitive decode_primitive(const Json& parts) {
    return {
        .kind = decode_name(parts.at(0), parse_primitive),
        .axis = parts.at(1),
        .combine = parts.at(2).is_null() ? std::nullopt : std::optional(decode_name(parts.at(2), parse_op)),
        .reverse = parts.at(3),
        .exclusive = parts.at(4),
        .message = parts.at(5)};
  }

  Branch decode_branch(const Json& parts) const {
    return {decode_expr(parts.at(0)), entry_at(graphs_, parts.at(1)), entry_at(graphs_, parts.at(2))};
  }

  Loop decode_loop(const Json& parts) const {
    return {.body = entry_at(graphs_, parts.at(0)),
            .carried = parts.at(1),
            .count = parts.at(2).is_null() ? std::nullopt : std::optional(decode_extent(parts.at(2))),
            .is_conditional = parts.at(3)};
  }

  Node decode_node(const Json& entry) const {
    Node node{.inputs = entry.at("in"),
              .outputs = entry.at("out"),
              .locations =
                  vector_of(entry.at("at"), [&](const Json& position) { return decode_location(position); }),
              .name = entry.value("name", ""),
              .metadata = entry.value("metadata", std::vector<std::string>()),
              .allows_tf32 = entry.value("tf32", false)};
    if (entry.contains("layer")) node.layer_use = entry_at(layers_, entry["layer"]);
    if (entry.contains("constant")) {
      node.operation = Constant{entry_at(constants_, entry["constant"]), entry.value("weight", "")};
    } else if (entry.contains("formula")) {
      node.operation = Formula{decode_symbols(entry["formula"].at(0)), decode_expr(entry["formula"].at(1))};
    } else if (entry.contains("primitive")) {
      node.operation = decode_primitive(entry["primitive"]);
    } else if (entry.contains("branch")) {
      node.operation = decode_branch(entry["branch"]);
    } else if (entry.contains("loop")) {
      node.operation = decode_loop(entry["loop"]);
    } else if (entry.contains("measure")) {
      node.operation = Measure{entry_at(symbols_, entry["measure"])};
    } else {
      const Json& parts = entry.at("call");
      node.operation = Call{parts.at(0), decode_attributes(parts.at(1)), entry_at(graphs_, parts.at(2))};
    }
    return node;
  }

  Value decode_value(const Json& entry) const {
    Value value{.type = decode_name(entry.at("type"), parse_type),
                .shape = decode_shape(entry.at("shape")),
                .name = entry.value("name", "")};
    if (entry.contains("range")) value.range = Range{entry["range"].at(0), entry["range"].at(1)};
    if (entry.contains("layout")) {
      const Json& layout = entry["layout"];
      value.layout = {layout.at(0), layout.at(1), layout.at(2), layout.at(3), layout.at(4)};
    }
    return value;
  }

  Port decode_port(const Json& entry) const {
    return {.name = entry.at("name"),
            .value = entry.at("value"),
            .formats = vector_of(entry.at("formats"),
                                 [](const Json& name) { return decode_name(name, parse_format); }),
            .labels = entry.at("labels"),
            .location = decode_location(entry.at("at")),
            .is_broadcast = entry.value("broadcast", false),
            .on_host = entry.value("host", false),
            .contents =
                entry.contains("contents") ? std::optional(decode_shape(entry["contents"])) : std::nullopt,
            .alias = entry.contains("alias") ? std::optional(entry["alias"].get<int>()) : std::nullopt};
  }

  Graph decode_graph(const Json& entry) const {
    const auto port = [&](const Json& item) { return decode_port(item); };
    const auto dimension = [&](const Json& item) {
      return Dimension{entry_at(symbols_, item.at(0)), item.at(1), decode_location(item.at(2))};
    };
    const auto check = [&](const Json& item) {
      return Check{decode_expr(item.at(0)), item.at(1), decode_location(item.at(2))};
    };
    return {.values = vector_of(entry.at("values"), [&](const Json& item) { return decode_value(item); }),
            .nodes = vector_of(entry.at("nodes"), [&](const Json& item) { return decode_node(item); }),
            .inputs = vector_of(entry.at("inputs"), port),
            .outputs = vector_of(entry.at("outputs"), port),
            .dimensions = vector_of(entry.at("dimensions"), dimension),
            .checks = vector_of(entry.at("checks"), check)};
  }

  std::span<const Tensor> constants_;
  std::vector<Symbol> symbols_;
  std::vector<std::shared_ptr<const Source>> sources_;
  std::vector<std::shared_ptr<const Location>> locations_;
  std::vector<std::shared_ptr<const LayerUse>> layers_;
  std::vector<std::shared_ptr<const Graph>> graphs_;
};

}  // namespace

SerializedGraph serialize(const Graph& graph) { return Writer(graph).finish(); }

Graph deserialize(std::span<const std::byte> bytes, std::span<const Tensor> constants) {
  const auto* begin = reinterpret_cast<const std::uint8_t*>(bytes.data());
  const auto* end = begin + bytes.size();
  std::string fault;
  try {
    DepthLimit limit;
    if (!Json::sax_parse(begin, end, &limit, Json::input_format_t::cbor)) throw Error("it is not valid CBOR");
    const Json root = Json::from_cbor(begin, end);
    if (root.at("version") != format_version) throw Error("its format is not one that this release knows");
    Graph graph = Reader(constants).read(root);
    verify(graph);
    return graph;
  } catch (const Error& error) {
    fault = error.diagnostics().front().message;
  } catch (const Json::exception&) {
    fault = "an entry is missing or of the wrong kind";
  } catch (const std::logic_error& error) {
    fault = error.what();
  }
  throw Error(fmt::format("the stored graph is damaged, or from a later release of netrun: {}", fault));
}

}  // namespace netrun::ir
