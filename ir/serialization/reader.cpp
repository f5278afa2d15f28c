#include <fmt/format.h>
#include <netrun/error.h>

#include <algorithm>

#include "ir/primitives.h"
#include "ir/serialization.h"
#include "ir/serialization/format.h"
#include "ir/verifier.h"

namespace netrun::ir {
namespace {

template <class Function>
auto vector_of(const Json& list, Function decode) {
  std::vector<decltype(decode(list))> items;
  for (const Json& item : list.get_ref<const Json::array_t&>()) items.push_back(decode(item));
  return items;
}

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
