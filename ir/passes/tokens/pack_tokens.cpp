// Shapes stay as they are: row r of a packed tensor is [r // tokens, r % tokens]. A node that only reads its
// own row of packed tensors therefore stays as it is too. Rows move where a packed node reads a tensor that
// is not packed, and the other way round.

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "ir/analysis.h"
#include "ir/packed_rows.h"
#include "ir/passes/arithmetic.h"
#include "ir/passes/editing.h"
#include "ir/passes/passes.h"
#include "ir/passes/tokens/live_tokens.h"

namespace netrun::ir {
namespace {

/// Numbering the tokens takes a few short steps, which fewer rows would not repay.
constexpr std::int64_t least_rows = 4096;

Expr read_from(const Graph& graph, ValueId value, std::vector<Expr> subscripts) {
  return read(value, graph.values[value].type, graph.values[value].shape, std::move(subscripts));
}

std::vector<Expr> as_subscripts(const std::vector<Symbol>& indices) {
  std::vector<Expr> subscripts;
  for (const Symbol& index : indices) subscripts.push_back(integer(index));
  return subscripts;
}

/// In i32.
Expr sum_below(const Extent& count, const std::function<Expr(const Extent&)>& term) {
  const Symbol index = Symbol::index("k", count);
  return reduce(Op::reduce_sum, {index}, convert(term(index), Type::i32));
}

/// `extent`, where some symbols have values that depend on data.
Expr with_data(const Extent& extent, const std::map<Symbol, Expr>& data) {
  const auto is_used = [&](const auto& entry) { return extent.uses(entry.first); };
  if (std::ranges::none_of(data, is_used)) return integer(extent);

  const auto value_of = [&](const Factor& factor) {
    if (factor.symbol)
      return data.contains(*factor.symbol) ? data.at(*factor.symbol) : integer(*factor.symbol);
    return binary(op_of(factor.kind), with_data(factor.left, data), with_data(factor.right, data));
  };
  Expr sum = integer(extent.offset());
  for (const Term& term : extent.terms()) {
    Expr product = integer(term.coefficient);
    for (const Factor& factor : term.factors) product = times(product, value_of(factor));
    sum = plus(sum, product);
  }
  return sum;
}

/// Formulas on the rows of one graph, which may be a call's definition.
class Rows {
 public:
  Rows(Graph& graph, ValueId starts, const Shape& size) : graph_(graph), starts_(starts), size_(size) {}

  Expr start(const Expr& sentence) const { return to_i64(read_from(graph_, starts_, {sentence})); }
  Expr number(const Symbol& outer, const Symbol& inner) const { return integer(outer * size_[1] + inner); }
  Expr is_live(const Expr& row) const { return below(row, start(integer(size_[0]))); }

  /// Over [batch, tokens]. A dead row gets the last sentence.
  ValueId add_sentences(const Node& origin) const {
    const std::vector<Symbol> at = make_indices(size_);
    const auto has_ended = [&](const Extent& sentence) {
      return at_most(start(integer(sentence + 1)), number(at[0], at[1]));
    };
    return add_formula(graph_, {at, sum_below(size_[0] - 1, has_ended)}, origin);
  }

  Expr read_row(ValueId value, TokenAxes axes, const std::vector<Symbol>& indices, const Expr& row) const {
    std::vector<Expr> subscripts = as_subscripts(indices);
    subscripts[axes.batch] = binary(Op::floor_divide, row, integer(size_[1]));
    subscripts[axes.token] = binary(Op::floor_modulo, row, integer(size_[1]));
    return read_from(graph_, value, std::move(subscripts));
  }

 private:
  Graph& graph_;
  ValueId starts_;
  Shape size_;
};

/// Moves each sentence to the start of an item of its own, attends as `call` does, and packs the result.
/// `inputs` are the queries, keys and values, perhaps a mask, and the starts.
Graph packed_attention_definition(const Graph& outer, Node call, const std::vector<ValueId>& inputs) {
  Graph graph;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Value& value = outer.values[inputs[i]];
    graph.inputs.push_back(
        {.name = i + 1 < inputs.size() ? call.as<Call>()->definition->inputs[i].name : "starts",
         .value = graph.add_value({.type = value.type, .shape = value.shape})});
  }
  const Value& result = outer.values[call.outputs[0]];
  const Rows rows(graph, graph.inputs.back().value, {result.shape[0], result.shape[2]});

  constexpr std::size_t mask_position = 3;
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    const Value& wanted = outer.values[call.inputs[i]];
    const TokenAxes axes = i == mask_position ? TokenAxes{0, 3} : attention_axes;
    std::vector<Symbol> at = make_indices(wanted.shape);
    const Expr row = plus(rows.start(integer(at[0])), integer(at[axes.token]));
    Formula spread{at, below(row, rows.start(integer(at[0] + 1)))};
    if (i + 1 < inputs.size()) {
      if (i == mask_position) at[1] = at[2] = Symbol::index("one", 1);
      const bool is_added = i == mask_position && wanted.type != Type::boolean;
      const Expr element = rows.read_row(graph.inputs[i].value, axes, at, row);
      spread.body = select(spread.body, i == mask_position ? substitute(element, {{at[1], 0}}) : element,
                           literal(is_added ? -HUGE_VAL : 0, wanted.type));
    }
    call.inputs[i] = add_formula(graph, spread);
  }
  call.outputs.clear();
  const ValueId attended = graph.add_node(std::move(call), {.type = result.type, .shape = result.shape});

  const std::vector<Symbol> at = make_indices(result.shape);
  const Expr row = rows.number(at[0], at[2]);
  const Expr sentence = to_i64(read_at(rows.add_sentences({}), Type::i32, {at[0], at[2]}));
  const Expr element = read_from(
      graph, attended, {sentence, integer(at[1]), minus(row, rows.start(sentence)), integer(at[3])});
  const Formula packed{at, select(rows.is_live(row), element, literal(0, result.type))};
  graph.outputs.push_back({.name = "output", .value = add_formula(graph, packed)});
  return graph;
}

class Packer {
 public:
  Packer(const Graph& graph, LiveTokens live)
      : old_(graph), graph_(graph), live_(std::move(live)), size_(shape_of(live_.indices)) {}

  Graph run() && {
    graph_.nodes.clear();
    const auto is_attention = [&](const Node& node) { return is_packed(node) && as_attention(old_, node); };
    origin_.locations = std::ranges::find_if(old_.nodes, is_attention)->locations;
    number_tokens();
    for (const Node& node : old_.nodes) is_packed(node) ? add_packed(node) : add_whole(node);
    sort_nodes(graph_);
    return fuse_formulas(remove_dead_nodes(graph_));
  }

 private:
  bool is_packed(ValueId value) const { return live_.values.contains(value); }
  bool is_packed(const Node& node) const { return node.outputs.size() == 1 && is_packed(node.outputs[0]); }
  Rows rows() { return {graph_, starts_, size_}; }

  ValueId add_table(std::string name, const Shape& shape,
                    const std::function<Expr(const std::vector<Symbol>&)>& entry) {
    const std::vector<Symbol> at = make_indices(shape);
    const ValueId table = add_formula(graph_, {at, entry(at)}, origin_);
    graph_.values[table].name = std::move(name);
    return table;
  }

  void number_tokens() {
    Formula any{live_.indices, literal(0, Type::boolean)};
    for (const Expr& condition : live_.conditions) any.body = binary(Op::bit_or, any.body, condition);
    const ValueId live =
        add_table("live", size_, [&](const auto& at) { return element_at(any, Shape{at[0], at[1]}); });
    // How many live tokens a sentence has up to and including each.
    const ValueId ranks = add_table("ranks", size_, [&](const auto& at) {
      return sum_below(size_[1], [&](const Extent& token) {
        return binary(Op::bit_and, at_most(integer(token), integer(at[1])),
                      read(live, Type::boolean, Shape{at[0], token}));
      });
    });
    starts_ = add_table("starts", {size_[0] + 1}, [&](const auto& at) {
      return sum_below(size_[0], [&](const Extent& sentence) {
        return select(below(integer(sentence), integer(at[0])),
                      read(ranks, Type::i32, Shape{sentence, size_[1] - 1}), literal(0, Type::i32));
      });
    });
    sentences_ = rows().add_sentences(origin_);
    graph_.values[sentences_].name = "sentences";
    tokens_ = add_table("tokens", size_, [&](const auto& at) {
      const Expr sentence = to_i64(read_at(sentences_, Type::i32, at));
      const Expr before = convert(minus(rows().number(at[0], at[1]), rows().start(sentence)), Type::i32);
      return sum_below(size_[1] - 1, [&](const Extent& token) {
        return at_most(read_from(graph_, ranks, {sentence, integer(token)}), before);
      });
    });
    places_ = add_table("places", size_, [&](const auto& at) {
      const Expr row = plus(read_at(starts_, Type::i32, {at[0]}), read_at(ranks, Type::i32, at));
      return minus(select(read_at(live, Type::boolean, at), row, literal(0, Type::i32)),
                   literal(1, Type::i32));
    });
  }

  /// An open formula for each packed row, from one for each token.
  Formula gathered(const Formula& formula, TokenAxes axes) const {
    const std::vector<Symbol> row{formula.indices[axes.batch], formula.indices[axes.token]};
    const std::map<Symbol, Expr> data{{row[0], to_i64(read_at(sentences_, Type::i32, row))},
                                      {row[1], to_i64(read_at(tokens_, Type::i32, row))}};
    std::map<Expr, Expr> done;
    const std::function<Expr(const Expr&)> move = [&](const Expr& part) -> Expr {
      if (part->op == Op::read && is_packed(part->operand)) return part;
      if (const auto known = done.find(part); known != done.end()) return known->second;
      if (part->op == Op::integer)
        return done[part] = part->extent.uses(row[0]) || part->extent.uses(row[1])
                                ? with_data(part->extent, data)
                                : part;
      const Expr moved = map_arguments(part, move);
      const bool needs_checks = part->op == Op::read && moved != part;
      return done[part] = needs_checks ? read_from(graph_, part->operand, moved->arguments) : moved;
    };
    return {formula.indices, move(formula.body)};
  }

  ValueId packed(ValueId value, TokenAxes axes) {
    if (is_packed(value)) return value;
    return add_formula(graph_, gathered(conversion_of(graph_, value, graph_.values[value].type), axes),
                       origin_);
  }

  /// With zeros for the tokens that do not matter. Each reader gets its own, to fuse with.
  ValueId unpacked(ValueId value, const Node& reader) {
    const TokenAxes axes = live_.values.at(value);
    const std::vector<Symbol> at = make_indices(graph_.values[value].shape);
    const Expr row = to_i64(read_at(places_, Type::i32, {at[axes.batch], at[axes.token]}));
    const Expr element = rows().read_row(value, axes, at, row);
    return add_formula(graph_, {at, select(at_most(integer(0), row), element, literal(0, element->type))},
                       reader);
  }

  void add_whole(Node node) {
    for (ValueId& input : node.inputs) {
      if (is_packed(input)) input = unpacked(input, node);
    }
    graph_.nodes.push_back(std::move(node));
  }

  void add_packed(Node node) {
    const ValueId output = node.outputs[0];
    const TokenAxes axes = live_.values.at(output);
    if (node.as<Formula>() != nullptr) {
      close_formula(node, gathered(open_formula(node), axes));
      return graph_.nodes.push_back(std::move(node));
    }
    if (const auto attention = as_attention(old_, node)) return add_attention(node, *attention);
    const bool can_stop_early = as_matmul(old_, node) || as_layer_norm(old_, node);
    node.inputs[0] = packed(node.inputs[0], axes);
    if (can_stop_early) node.outputs[0] = graph_.add_value(old_.values[output]);
    graph_.nodes.push_back(node);
    if (can_stop_early) add_live_rows(node.outputs[0], output, node);
  }

  void add_live_rows(ValueId input, ValueId output, const Node& origin) {
    const Type type = graph_.values[input].type;
    const std::vector<Symbol> at = make_indices(graph_.values[input].shape);
    const Expr is_live = below(rows().number(at[0], at[1]), to_i64(read(1, Type::i32, Shape{size_[0]})));
    add_call(graph_, {.layer = "live_rows"}, {input, starts_},
             {at, select(is_live, read_at(0, type, at), literal(0, type))}, {.locations = origin.locations});
    graph_.nodes.back().outputs = {output};
  }

  void add_attention(const Node& call, const Attention& attention) {
    Node node = call;
    node.inputs = {packed(attention.queries, attention_axes), packed(attention.keys, attention_axes),
                   packed(attention.values, attention_axes)};
    if (const std::optional<ValueId> mask = packed_mask(attention)) node.inputs.push_back(*mask);
    node.inputs.push_back(starts_);
    Call& operation = std::get<Call>(node.operation);
    operation.layer = "packed_attention";
    operation.definition =
        std::make_shared<const Graph>(packed_attention_definition(graph_, call, node.inputs));
    graph_.nodes.push_back(std::move(node));
  }

  /// Nothing if it would be true for every live token.
  std::optional<ValueId> packed_mask(const Attention& attention) {
    const Formula by_key = *mask_by_key(old_, attention);
    const Expr entry = element_at(by_key, Shape{live_.indices[0], live_.indices[1]});
    if (live_.conditions.size() == 1 && same(entry, live_.conditions[0])) return std::nullopt;
    for (const auto& [known, mask] : masks_) {
      if (same(known, entry)) return mask;
    }
    const std::vector<Symbol> at = make_indices({size_[0], 1, 1, size_[1]});
    const Formula mask = gathered({at, element_at(by_key, Shape{at[0], at[3]})}, {0, 3});
    return masks_.emplace_back(entry, add_formula(graph_, mask, origin_)).second;
  }

  const Graph& old_;
  Graph graph_;
  LiveTokens live_;
  /// [batch, tokens]
  Shape size_;
  Node origin_;
  ValueId starts_ = -1;
  /// For each row, the sentence and the token that it holds. A dead row has some valid pair.
  ValueId sentences_ = -1;
  ValueId tokens_ = -1;
  /// For each token, its row or -1.
  ValueId places_ = -1;
  std::vector<std::pair<Expr, ValueId>> masks_;
};

}  // namespace

Graph pack_tokens(const Graph& graph, const KeepCall& keep_call) {
  std::optional<LiveTokens> live = find_live_tokens(graph);
  if (!live) return graph;
  const Shape size = shape_of(live->indices);
  if (size[0].typical() < 2 || volume(size).typical() < least_rows) return graph;
  const Graph packed = Packer(graph, *std::move(live)).run();
  const auto is_refused = [&](const Node& node) {
    return (as_live_rows(node) || as_packed_attention(packed, node)) && !keep_call(packed, node);
  };
  return std::ranges::any_of(packed.nodes, is_refused) ? graph : packed;
}

}  // namespace netrun::ir
