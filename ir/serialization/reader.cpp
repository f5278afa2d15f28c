#include <fmt/format.h>
#include <netrun/error.h>

#include <algorithm>
#include <utility>

#include "ir/control.h"
#include "ir/limits.h"
#include "ir/primitives.h"
#include "ir/serialization.h"
#include "ir/serialization/format.h"
#include "ir/serialization/nesting.h"
#include "ir/verifier.h"

namespace netrun::ir {
namespace {

// One operation of a script may take a few nodes of an expression, or a few calls.
constexpr int max_expr_depth = 4 * limits::formula_depth;
constexpr std::size_t max_graph_uses = 10 * limits::operations;

template <class Function>
auto vector_of(const Json& list, Function decode) {
  std::vector<decltype(decode(list))> items;
  for (const Json& item : list.get_ref<const Json::array_t&>()) items.push_back(decode(item));
  return items;
}

/// The library would convert any number, which is undefined for a float that does not fit.
template <class Integer = int>
Integer decode_integer(const Json& number) {
  if (!number.is_number_integer() || !std::in_range<Integer>(number.get<std::int64_t>()))
    throw Error("a number is not an integer of the right size");
  return number.get<Integer>();
}

template <class Enum>
Enum decode_name(const Json& name, std::optional<Enum> (*parse)(std::string_view)) {
  const auto& text = name.get_ref<const std::string&>();
  if (const std::optional<Enum> value = parse(text)) return *value;
  throw Error(fmt::format("the name {:?} is unknown", text));
}

template <class Items>
const auto& entry_at(const Items& items, const Json& position) {
  const auto index = decode_integer<std::size_t>(position);
  if (index >= items.size()) throw Error("it refers to an entry that is missing");
  return items[index];
}

/// A table whose entries hold earlier ones. Walks over them recurse, so a flat file could ask for any depth.
template <class Entry>
class Table {
 public:
  explicit Table(int max_depth) : max_depth_(max_depth) {}

  /// What is taken counts as a part of the next entry.
  const Entry& take(const Json& position) {
    deepest_part_ = std::max(deepest_part_, entry_at(depths_, position));
    return entry_at(entries_, position);
  }

  void add(Entry entry) {
    if (deepest_part_ >= max_depth_) throw Error("it is nested too deeply");
    depths_.push_back(std::exchange(deepest_part_, 0) + 1);
    entries_.push_back(std::move(entry));
  }

  const Entry& last() const {
    if (entries_.empty()) throw Error("a table is empty");
    return entries_.back();
  }

 private:
  int max_depth_;
  int deepest_part_ = 0;
  std::vector<Entry> entries_;
  std::vector<int> depths_;
};

class Reader {
 public:
  explicit Reader(std::span<const Tensor> constants) : constants_(constants) {}

  Graph read(const Json& root) {
    for (const Json& entry : root.at("symbols")) symbols_.add(decode_symbol(entry));
    for (const Json& entry : root.at("sources"))
      sources_.push_back(std::make_shared<const Source>(Source{entry.at(0), entry.at(1)}));
    for (const Json& entry : root.at("locations")) {
      Location location{
          .line = decode_integer(entry.at(1)), .column = decode_integer(entry.at(2)), .layer = entry.at(3)};
      if (!entry.at(0).is_null()) location.source = entry_at(sources_, entry.at(0));
      if (!entry.at(4).is_null()) location.caller = locations_.take(entry.at(4));
      locations_.add(std::make_shared<const Location>(std::move(location)));
    }
    for (const Json& entry : root.value("layers", Json::array()))
      layers_.push_back(
          std::make_shared<const LayerUse>(LayerUse{entry.at(0), decode_attributes(entry.at(1))}));
    for (const Json& entry : root.at("graphs")) {
      graphs_.add(std::make_shared<const Graph>(decode_graph(entry)));
      count_uses(*graphs_.last());
    }
    return *graphs_.last();
  }

 private:
  /// Graphs that each use the one before them twice would take for ever to walk.
  void count_uses(const Graph& graph) {
    std::size_t& uses = uses_[&graph];
    for (const Node& node : graph.nodes) {
      for (const auto& inner : graphs_in(node)) uses += uses_.at(inner.get()) + 1;
    }
    if (uses > max_graph_uses) throw Error("it holds too many operations");
  }

  Symbol decode_symbol(const Json& entry) {
    if (entry.size() == 2) return Symbol::index(entry.at(0), decode_extent(entry.at(1)));
    const Interval range{decode_integer<std::int64_t>(entry.at(1)),
                         decode_integer<std::int64_t>(entry.at(2))};
    if (range.min > range.max) throw Error("a dimension has no range");
    return Symbol::dimension(entry.at(0), range);
  }

  std::vector<Symbol> decode_symbols(const Json& list) {
    return vector_of(list, [&](const Json& position) { return symbols_.take(position); });
  }

  Extent decode_factor(const Json& factor) {
    if (factor.is_number()) return symbols_.take(factor);
    const auto* kind = std::find(factor_kinds.begin(), factor_kinds.end(), factor.at(0).get<std::string>());
    if (kind == factor_kinds.end()) throw Error("an extent has an unknown operation");
    return apply(static_cast<Factor::Kind>(kind - factor_kinds.begin()), decode_extent(factor.at(1)),
                 decode_extent(factor.at(2)));
  }

  Extent decode_extent(const Json& terms) {
    if (terms.is_number()) return decode_integer<std::int64_t>(terms);
    Extent sum = decode_integer<std::int64_t>(terms.at(0));
    for (std::size_t t = 1; t < terms.size(); ++t) {
      Extent product = decode_integer<std::int64_t>(terms[t].at(0));
      for (std::size_t f = 1; f < terms[t].size(); ++f) product = product * decode_factor(terms[t][f]);
      sum = sum + product;
    }
    return sum;
  }

  Shape decode_shape(const Json& list) {
    return vector_of(list, [&](const Json& extent) { return decode_extent(extent); });
  }

  Expr decode_expr(const Json& table) {
    Table<Expr> nodes(max_expr_depth);
    for (const Json& entry : table) {
      ExprNode node{.op = decode_name(entry.at(0), parse_op), .type = decode_name(entry.at(1), parse_type)};
      if (node.op == Op::literal) node.number = entry.at(3);
      if (node.op == Op::integer || node.op == Op::checked_index) node.extent = decode_extent(entry.at(3));
      if (node.op == Op::read) node.operand = decode_integer(entry.at(3));
      if (is_reduction(node.op)) node.indices = decode_symbols(entry.at(3));
      nodes.add(
          rebuild(node, vector_of(entry.at(2), [&](const Json& position) { return nodes.take(position); })));
    }
    return nodes.last();
  }

  Location decode_location(const Json& position) { return *locations_.take(position); }

  Attribute decode_attribute(const Json& attribute) {
    if (attribute.is_object()) return decode_extent(attribute.at("extent"));
    if (attribute.is_array()) return decode_shape(attribute);
    if (attribute.is_string()) return attribute.get<std::string>();
    if (attribute.is_boolean()) return attribute.get<bool>();
    return attribute.get<double>();
  }

  std::map<std::string, Attribute> decode_attributes(const Json& object) {
    std::map<std::string, Attribute> attributes;
    for (const auto& [name, attribute] : object.get_ref<const Json::object_t&>())
      attributes.emplace(name, decode_attribute(attribute));
    return attributes;
  }

  static Primitive decode_primitive(const Json& parts) {
    return {
        .kind = decode_name(parts.at(0), parse_primitive),
        .axis = decode_integer(parts.at(1)),
        .combine = parts.at(2).is_null() ? std::nullopt : std::optional(decode_name(parts.at(2), parse_op)),
        .reverse = parts.at(3),
        .exclusive = parts.at(4),
        .message = parts.at(5)};
  }

  Branch decode_branch(const Json& parts) {
    return {decode_expr(parts.at(0)), graphs_.take(parts.at(1)), graphs_.take(parts.at(2))};
  }

  Loop decode_loop(const Json& parts) {
    return {.body = graphs_.take(parts.at(0)),
            .carried = decode_integer(parts.at(1)),
            .count = parts.at(2).is_null() ? std::nullopt : std::optional(decode_extent(parts.at(2))),
            .is_conditional = parts.at(3)};
  }

  Node decode_node(const Json& entry) {
    Node node{.inputs = vector_of(entry.at("in"), decode_integer<ValueId>),
              .outputs = vector_of(entry.at("out"), decode_integer<ValueId>),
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
      node.operation = Measure{symbols_.take(entry["measure"])};
    } else {
      const Json& parts = entry.at("call");
      node.operation = Call{parts.at(0), decode_attributes(parts.at(1)), graphs_.take(parts.at(2))};
    }
    return node;
  }

  Value decode_value(const Json& entry) {
    Value value{.type = decode_name(entry.at("type"), parse_type),
                .shape = decode_shape(entry.at("shape")),
                .name = entry.value("name", "")};
    if (entry.contains("range")) value.range = Range{entry["range"].at(0), entry["range"].at(1)};
    if (entry.contains("layout")) {
      const Json& layout = entry["layout"];
      value.layout = {vector_of(layout.at(0), decode_integer<int>), decode_integer(layout.at(1)),
                      decode_integer(layout.at(2)), decode_integer(layout.at(3)),
                      decode_integer(layout.at(4))};
    }
    return value;
  }

  Port decode_port(const Json& entry) {
    return {.name = entry.at("name"),
            .value = decode_integer(entry.at("value")),
            .formats = vector_of(entry.at("formats"),
                                 [](const Json& name) { return decode_name(name, parse_format); }),
            .labels = entry.at("labels"),
            .location = decode_location(entry.at("at")),
            .is_broadcast = entry.value("broadcast", false),
            .on_host = entry.value("host", false),
            .contents =
                entry.contains("contents") ? std::optional(decode_shape(entry["contents"])) : std::nullopt,
            .alias = entry.contains("alias") ? std::optional(decode_integer(entry["alias"])) : std::nullopt};
  }

  Graph decode_graph(const Json& entry) {
    const auto port = [&](const Json& item) { return decode_port(item); };
    const auto dimension = [&](const Json& item) {
      return Dimension{symbols_.take(item.at(0)), vector_of(item.at(1), decode_integer<std::int64_t>),
                       decode_location(item.at(2))};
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
  Table<Symbol> symbols_{limits::call_depth};
  std::vector<std::shared_ptr<const Source>> sources_;
  Table<std::shared_ptr<const Location>> locations_{limits::call_depth};
  std::vector<std::shared_ptr<const LayerUse>> layers_;
  Table<std::shared_ptr<const Graph>> graphs_{limits::call_depth};
  std::map<const Graph*, std::size_t> uses_;
};

}  // namespace

Graph deserialize(std::span<const std::byte> bytes, std::span<const Tensor> constants) {
  const auto* begin = reinterpret_cast<const std::uint8_t*>(bytes.data());
  const auto* end = begin + bytes.size();
  std::string fault;
  try {
    check_nesting(bytes);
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
