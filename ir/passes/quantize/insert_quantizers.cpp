#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "ir/analysis.h"
#include "ir/calls.h"
#include "ir/control.h"
#include "ir/passes/arithmetic.h"
#include "ir/passes/editing.h"
#include "ir/passes/quantize.h"
#include "ir/quantization.h"

namespace netrun::ir {
namespace {

/// Stands for the largest weight of a channel of zeros.
constexpr double least_peak = 1e-15;

/// Whether it only picks elements, so that quantizing before it is the same as quantizing after it.
bool only_picks(const Node& node) {
  const auto* formula = node.as<Formula>();
  if (formula == nullptr) return is_call_of(node, "max_pool");
  return is_view(formula->body->op == Op::reduce_max ? formula->body->arguments[0] : formula->body);
}

/// How a tensor is held in 8 bits.
struct Coding {
  Type type = Type::i8;
  double scale = 1;
  /// It leads to a convolution. Such networks bear 8 bits in their shortcuts too, and need them for speed.
  bool is_convolutional = false;
  /// All its readers take the codes, so no float copy is stored.
  bool is_sole = false;
};

/// Whether a reader that `wishes` for a coding loses at most one bit if its elements come in `given`.
bool is_fine_enough(const Coding& given, const Coding& wishes) { return given.scale <= 2 * wishes.scale; }

/// Decides which tensors get codes, from the products back towards the inputs.
class CodingPlanner {
 public:
  CodingPlanner(const Graph& graph, const std::vector<int>& products)
      : graph_(graph),
        uses_(graph),
        constant_(constant_values(graph)),
        products_(products.begin(), products.end()) {}

  std::map<ValueId, Coding> run() && {
    for (const Node& node : std::views::reverse(graph_.nodes)) {
      for (const ValueId output : node.outputs) plan(output);
    }
    for (const Port& port : graph_.inputs) plan(port.value);
    return std::move(codings_);
  }

 private:
  /// What a reader asks for: a product its own type, and a formula or a pool what its result has.
  std::optional<Coding> wish_of(int reader) const {
    const Node& node = graph_.nodes[reader];
    if (products_.contains(reader))
      return Coding{.type = permit_of(node)->type, .is_convolutional = is_call_of(node, "conv")};
    if (node.as<Formula>() == nullptr && !only_picks(node)) return std::nullopt;
    const auto found = codings_.find(node.outputs[0]);
    return found != codings_.end() && found->second.is_sole ? std::optional(found->second) : std::nullopt;
  }

  bool is_chosen_result(ValueId value) const { return products_.contains(uses_.producer(value)); }

  bool follows_chosen_product(ValueId value) const {
    const Node& node = graph_.nodes[uses_.producer(value)];
    return node.as<Formula>() != nullptr &&
           std::ranges::any_of(node.inputs, [&](ValueId input) { return is_chosen_result(input); });
  }

  /// The coding of a tensor that is only picked from, for tensors that have theirs.
  std::optional<Coding> inherited(ValueId value) const {
    std::optional<Coding> coding;
    for (const int reader : uses_.consumers(value)) {
      const Node& node = graph_.nodes[reader];
      const std::optional<Coding> wish = only_picks(node) ? wish_of(reader) : std::nullopt;
      if (!wish || (coding && coding->type != wish->type)) return std::nullopt;
      // A product of floats fuses with its pool, which leaves fewer elements to quantize.
      if (node.as<Call>() != nullptr && !is_chosen_result(value) && !follows_chosen_product(value))
        return std::nullopt;
      if (!coding || wish->scale > coding->scale) coding = wish;
    }
    return coding && serves_pickers(value, *coding) ? coding : std::nullopt;
  }

  /// A slice may have a far narrower range than the whole.
  bool serves_pickers(ValueId value, const Coding& coding) const {
    return std::ranges::all_of(uses_.consumers(value), [&](int reader) {
      const std::optional<Coding> wish = only_picks(graph_.nodes[reader]) ? wish_of(reader) : std::nullopt;
      return !wish || is_fine_enough(coding, *wish);
    });
  }

  /// The coding by a tensor's own range.
  std::optional<Coding> own(ValueId value, bool can_be_sole) const {
    const std::vector<int>& readers = uses_.consumers(value);
    const auto product =
        std::ranges::find_if(readers, [&](int reader) { return products_.contains(reader); });
    const auto asker = std::ranges::find_if(readers, [&](int reader) { return wish_of(reader).has_value(); });
    const bool feeds_product = product != readers.end();
    if (!graph_.values[value].range || asker == readers.end()) return std::nullopt;
    Coding coding = *wish_of(feeds_product ? *product : *asker);
    coding.scale = scale_for(*graph_.values[value].range, coding.type);
    coding.is_sole =
        can_be_sole && serves_pickers(value, coding) && std::ranges::all_of(readers, [&](int reader) {
          const Node& node = graph_.nodes[reader];
          if (products_.contains(reader)) return permit_of(node)->type == coding.type;
          if (only_picks(node) && wish_of(reader)) return true;
          return coding.is_convolutional && (node.as<Formula>() != nullptr || only_picks(node));
        });
    const bool is_useful = feeds_product || (coding.is_sole && follows_chosen_product(value));
    return is_useful ? std::optional(coding) : std::nullopt;
  }

  void plan(ValueId value) {
    const Type type = graph_.values[value].type;
    if (constant_[value] || compute_type(type) != Type::f32 || type == Type::fp8) return;
    const bool can_be_sole = uses_.producer(value) >= 0 && !uses_.is_output(value);
    std::optional<Coding> coding = can_be_sole ? inherited(value) : std::nullopt;
    if (!coding) coding = own(value, can_be_sole);
    if (coding) codings_.emplace(value, *coding);
  }

  const Graph& graph_;
  Uses uses_;
  std::vector<bool> constant_;
  std::set<int> products_;
  std::map<ValueId, Coding> codings_;
};

/// The values whose elements an open expression adds as they are.
void collect_addends(const Expr& expr, std::vector<ValueId>& addends) {
  const Expr term = skip_float_conversions(expr);
  if (term->op == Op::read) addends.push_back(term->operand);
  if (term->op != Op::add) return;
  for (const Expr& side : term->arguments) collect_addends(side, addends);
}

class Inserter {
 public:
  Inserter(const Graph& graph, const std::vector<int>& products)
      : old_(graph),
        graph_(graph),
        uses_(graph),
        products_(products.begin(), products.end()),
        codings_(CodingPlanner(graph, products).run()) {
    graph_.nodes.clear();
  }

  Graph run() && {
    for (int position = 0; position < std::ssize(old_.nodes); ++position) {
      Node node = old_.nodes[position];
      for (ValueId& input : node.inputs) {
        if (is_sole(input)) input = requantized(input, codings_.at(input).type, node);
      }
      if (products_.contains(position)) {
        node.inputs = {requantized(old_.nodes[position].inputs[0], type_of(position), node),
                       requantized_kernel(position)};
      }
      graph_.nodes.push_back(node);
      // Straight after their tensors, so that one step can compute both.
      for (const ValueId output : node.outputs) {
        if (codings_.contains(output)) requantized(output, codings_.at(output).type, node);
      }
    }
    // A shared scale reads the kernel of a later product.
    sort_nodes(graph_);
    return remove_dead_nodes(graph_);
  }

 private:
  bool is_sole(ValueId value) const { return codings_.contains(value) && codings_.at(value).is_sole; }
  Type type_of(int product) const { return permit_of(old_.nodes[product])->type; }

  double scale_of(ValueId value, Type type) const {
    const Coding& coding = codings_.at(value);
    return coding.type == type ? coding.scale : scale_for(*old_.values[value].range, type);
  }

  Expr input_scale(int product) const {
    return literal(scale_of(old_.nodes[product].inputs[0], type_of(product)), Type::f32);
  }

  /// Appends the codes of `source`, and their real values, which it returns. `scale` is over `codes.indices`.
  ValueId add_round_trip(ValueId source, const Formula& codes, const Expr& scale, const Node& origin) {
    const Value& value = old_.values[source];
    const ValueId stored = add_formula(graph_, codes, origin);
    graph_.values[stored].name = value.name;
    graph_.values[stored].range = value.range;
    const Dequantization real{.codes = read_at(stored, codes.body->type, codes.indices), .scale = scale};
    return add_formula(graph_, formula_over(codes.indices, real.expression(value.type)), origin);
  }

  ValueId requantized(ValueId value, Type type, const Node& origin) {
    const auto [entry, is_new] = round_trips_.try_emplace({value, type});
    if (!is_new) return entry->second;
    const double scale = scale_of(value, type);
    Formula codes = conversion_of(graph_, value, Type::f32);
    codes.body =
        Quantization{.value = codes.body, .type = type, .divides = false, .number = 1 / scale}.expression();
    return entry->second = add_round_trip(value, codes, literal(scale, Type::f32), origin);
  }

  std::size_t channel_axis(int product) const {
    const Call& call = *old_.nodes[product].as<Call>();
    return call.layer == "matmul" && !std::get<bool>(call.attributes.at("transpose_b")) ? 1 : 0;
  }

  /// The product, and any that it is simply added to, as a projection shortcut is.
  std::vector<int> summands_with(int product) const {
    const Node& node = old_.nodes[product];
    const std::vector<int>& readers = uses_.consumers(node.outputs[0]);
    std::vector<int> summands{product};
    if (readers.size() != 1 || old_.nodes[readers[0]].as<Formula>() == nullptr) return summands;
    const auto is_alike = [&](int other) {
      if (!products_.contains(other) || type_of(other) != type_of(product)) return false;
      const Node& partner = old_.nodes[other];
      return partner.as<Call>()->layer == node.as<Call>()->layer &&
             uses_.consumers(partner.outputs[0]) == readers &&
             old_.values[partner.outputs[0]].shape == old_.values[node.outputs[0]].shape;
    };
    // A sum comes after its parts, so the last one that holds the product is the largest.
    visit(open_formula(old_.nodes[readers[0]]).body, [&](const Expr& sum) {
      std::vector<ValueId> addends;
      collect_addends(sum, addends);
      if (std::ranges::count(addends, node.outputs[0]) == 0) return;
      summands.clear();
      for (const ValueId addend : addends) {
        if (is_alike(uses_.producer(addend))) summands.push_back(uses_.producer(addend));
      }
    });
    return summands;
  }

  /// The largest weight of one channel, times the input's scale.
  Expr scaled_peak(int product, const Symbol& channel) {
    const Formula weight = conversion_of(graph_, old_.nodes[product].inputs[1], Type::f32);
    std::vector<Symbol> across = weight.indices;
    across.erase(across.begin() + static_cast<std::ptrdiff_t>(channel_axis(product)));
    const Formula peak{{weight.indices[channel_axis(product)]},
                       reduce(Op::reduce_max, across, unary(Op::abs, weight.body))};
    const Expr floored =
        binary(Op::maximum, element_at(peak, std::vector<Extent>{channel}), literal(least_peak, Type::f32));
    return binary(Op::multiply, floored, input_scale(product));
  }

  /// The real value of a sum of 1, for each channel. Products that are added share it, so that one kernel can
  /// add their sums. The smaller one's weights lose digits only where they count for little in the result.
  ValueId sum_scales(int product) {
    if (const auto found = sum_scales_.find(product); found != sum_scales_.end()) return found->second;
    const Node& node = old_.nodes[product];
    const Symbol channel = Symbol::index("c", old_.values[node.inputs[1]].shape[channel_axis(product)]);
    const std::vector<int> summands = summands_with(product);
    Expr peak;
    for (const int summand : summands) accumulate(peak, scaled_peak(summand, channel), Op::maximum);
    const Expr largest_code = literal(type_of(product) == Type::i8 ? 127 : 448, Type::f32);
    const ValueId scales = add_formula(graph_, {{channel}, binary(Op::divide, peak, largest_code)}, node);
    for (const int summand : summands) sum_scales_.emplace(summand, scales);
    return scales;
  }

  ValueId requantized_kernel(int product) {
    const Node& node = old_.nodes[product];
    Formula codes = conversion_of(graph_, node.inputs[1], Type::f32);
    const Expr of_sums = read_at(sum_scales(product), Type::f32, {codes.indices[channel_axis(product)]});
    const Expr scale = binary(Op::divide, of_sums, input_scale(product));
    codes.body = nearest_code(binary(Op::divide, codes.body, scale), type_of(product));
    return add_round_trip(node.inputs[1], codes, scale, node);
  }

  const Graph& old_;
  Graph graph_;
  Uses uses_;
  std::set<int> products_;
  std::map<ValueId, Coding> codings_;
  std::map<std::pair<ValueId, Type>, ValueId> round_trips_;
  std::map<int, ValueId> sum_scales_;
};

std::vector<int> products_with_ranges(const Graph& graph) {
  std::vector<int> positions = quantizable_products(graph);
  std::erase_if(positions,
                [&](int position) { return !graph.values[graph.nodes[position].inputs[0]].range; });
  return positions;
}

}  // namespace

std::optional<Graph> simulate_eight_bits(const Graph& graph) {
  Graph result = propagate_ranges(graph);
  const std::vector<int> products = products_with_ranges(result);
  bool rounds = !products.empty();
  for (Node& node : result.nodes) {
    for (auto* inner : graph_slots(node)) {
      std::optional<Graph> simulated =
          node.as<Call>() == nullptr ? simulate_eight_bits(**inner) : std::nullopt;
      if (simulated) *inner = std::make_shared<const Graph>(std::move(*simulated));
      rounds = rounds || simulated;
    }
  }
  return rounds ? std::optional(Inserter(result, products).run()) : std::nullopt;
}

Graph quantize_by_ranges(const Graph& graph, const ChooseProducts& choose) {
  if (std::ranges::none_of(graph.nodes, [](const Node& node) { return permit_of(node).has_value(); }))
    return merge_scales(graph);
  Graph result = propagate_ranges(graph);
  std::vector<int> chosen;
  std::vector<int> optional;
  for (const int position : products_with_ranges(result))
    (permit_of(result.nodes[position])->is_required ? chosen : optional).push_back(position);
  if (choose) optional = choose(result, std::move(optional));
  chosen.insert(chosen.end(), optional.begin(), optional.end());

  result = Inserter(result, chosen).run();
  for (Node& node : result.nodes) {
    if (auto* call = std::get_if<Call>(&node.operation)) set_permit(*call, std::nullopt);
  }
  return merge_scales(fuse_formulas(lower_quantizers(result)));
}

}  // namespace netrun::ir
