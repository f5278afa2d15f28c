#include <algorithm>
#include <map>
#include <unordered_map>

#include "ir/analysis.h"
#include "ir/calls.h"
#include "ir/passes/arithmetic.h"
#include "ir/passes/constants.h"
#include "ir/passes/editing.h"
#include "ir/passes/passes.h"

namespace netrun::ir {
namespace {

/// A call whose every output channel is linear in its own slice of a constant kernel.
struct ScalableCall {
  int position = -1;
  int kernel_axis = 0;
  int channel_axis = 0;
};

/// A constant and a sum of scaled terms. Scales and the bias are of the compute type.
struct Sum {
  struct Scaled {
    Expr term;
    Expr scale;
  };
  std::vector<Scaled> calls;
  std::vector<Scaled> others;
  std::vector<Expr> shifts;
};

bool is_one(const Expr& scale) { return scale->op == Op::literal && scale->number == 1; }

/// Infinite if the shifts are so large that a result in f16 could overflow without them. Null for none.
Expr shift_probe(const std::vector<Expr>& shifts) {
  constexpr double margin = 16;
  Expr size;
  for (const Expr& shift : shifts) accumulate(size, unary(Op::abs, to_f32(shift)));
  return size ? to_f32(cast(times(size, f32_literal(margin)), Type::f16)) : nullptr;
}

/// Takes apart the expressions in one formula that are affine in the results of calls.
class AffineParts {
 public:
  /// `calls` are the values that may be scaled, all with `channel` as their channel index.
  AffineParts(const Graph& graph, const std::vector<bool>& constant, const Expr& body, Symbol channel,
              std::set<ValueId> calls)
      : graph_(graph),
        constant_(constant),
        channel_(std::move(channel)),
        calls_(std::move(calls)),
        shared_(shared_parts(body)) {
    visit(body, [&](const Expr& node) { classify(node); });
  }

  /// Whether `node` is affine in a call's result, and is the only way to that result. A result that would
  /// take a scale must hold it as well as `node` does.
  bool can_fold(const Expr& node) const {
    const auto found = paths_.find(node.get());
    return found != paths_.end() && (!found->second.is_scaled || holds(found->second.type, node->type));
  }

  Sum take_apart(const Expr& root) const {
    Sum sum;
    add(root, literal(1, compute_type(root->type)), sum);
    return sum;
  }

 private:
  /// From the calls in an expression up to it.
  struct Path {
    /// One call is all that varies in it. Only then does a scale move down, since the terms of a sum may
    /// overflow where the sum does not.
    bool is_alone = false;
    /// These two hold for a call alone.
    bool is_scaled = false;
    Type type = Type::f32;
  };

  static bool holds(Type result, Type wanted) {
    return result == wanted || (result != Type::f16 && wanted != Type::f64);
  }

  bool is_shared(const Expr& node) const { return shared_.contains(node.get()); }
  bool is_call(const Expr& node) const { return node->op == Op::read && calls_.contains(node->operand); }

  bool is_per_channel(const Expr& node) const {
    if (varying_.contains(node.get())) return false;
    std::set<Symbol> symbols = free_symbols(node);
    symbols.erase(channel_);
    return symbols.empty() && is_safe_anywhere(graph_, node);
  }

  bool is_affine_step(const Expr& node) const {
    const std::vector<Expr>& arguments = node->arguments;
    if (node->op == Op::convert) return compute_type(node->type) == compute_type(arguments[0]->type);
    if (node->op == Op::multiply) return is_per_channel(arguments[0]) || is_per_channel(arguments[1]);
    if (node->op == Op::divide) return is_per_channel(arguments[1]);
    return node->op == Op::add || node->op == Op::subtract || node->op == Op::negate;
  }

  bool is_alone(const Expr& node) const {
    return paths_.contains(node.get()) && paths_.at(node.get()).is_alone;
  }

  void classify(const Expr& node) {
    const std::vector<Expr>& arguments = node->arguments;
    const auto varies = [&](const Expr& part) { return varying_.contains(part.get()); };
    if ((node->op == Op::read && !constant_[node->operand]) || std::ranges::any_of(arguments, varies))
      varying_.insert(node.get());
    if (is_call(node)) paths_[node.get()] = {.is_alone = true, .type = node->type};
    if (is_call(node) || !varies(node) || !is_affine_step(node)) return;

    const bool scales = node->op == Op::multiply || node->op == Op::divide;
    const auto is_fixed = [&](const Expr& part) { return is_per_channel(part); };
    const Expr& first = *std::ranges::find_if_not(arguments, is_fixed);
    if (std::ranges::count_if(arguments, is_fixed) + 1 == std::ssize(arguments) && is_alone(first) &&
        !is_shared(first)) {
      Path path = paths_.at(first.get());
      path.is_scaled = path.is_scaled || scales;
      paths_[node.get()] = path;
    } else if (!scales && std::ranges::any_of(arguments, [&](const Expr& part) {
                 return can_fold(part) && !is_shared(part);
               })) {
      paths_[node.get()] = {};
    }
  }

  void add(const Expr& node, const Expr& scale, Sum& sum) const {
    const auto wide = [&](const Expr& value) { return convert(value, scale->type); };
    const auto add_part = [&](const Expr& part, const Expr& factor) {
      if (is_per_channel(part)) {
        sum.shifts.push_back(binary(Op::multiply, wide(part), factor));
      } else if (is_alone(node) || (can_fold(part) && !is_shared(part))) {
        add(part, factor, sum);
      } else {
        sum.others.push_back({part, factor});
      }
    };
    const std::vector<Expr>& arguments = node->arguments;
    if (is_call(node)) {
      sum.calls.push_back({node, scale});
    } else if (node->op == Op::multiply || node->op == Op::divide) {
      const int factor = is_per_channel(arguments[1]) ? 1 : 0;
      add_part(arguments[1 - factor], binary(node->op, scale, wide(arguments[factor])));
    } else {
      const Expr negated = unary(Op::negate, scale);
      add_part(arguments[0], node->op == Op::negate ? negated : scale);
      if (arguments.size() == 2) add_part(arguments[1], node->op == Op::subtract ? negated : scale);
    }
  }

  const Graph& graph_;
  const std::vector<bool>& constant_;
  Symbol channel_;
  std::set<ValueId> calls_;
  std::set<const ExprNode*> shared_;
  std::set<const ExprNode*> varying_;
  std::map<const ExprNode*, Path> paths_;
};

class ScaleFolder {
 public:
  /// The calls at the positions in `excluded` keep their kernels.
  ScaleFolder(const Graph& graph, std::set<int> excluded)
      : graph_(graph), uses_(graph), constant_(constant_values(graph)), excluded_(std::move(excluded)) {
    for (std::size_t position = 0; position < graph.nodes.size(); ++position) {
      if (graph.nodes[position].as<Formula>() != nullptr) fold_into_calls_of(position);
    }
    sort_nodes(graph_);
  }

  const Graph& graph() const { return graph_; }
  /// By the position that each call had.
  const std::map<int, ValueId>& scaled_kernels() const { return scaled_kernels_; }
  const std::multimap<int, Expr>& shift_probes() const { return shift_probes_; }

 private:
  std::optional<ScalableCall> scalable_call(ValueId result) const {
    const int position = uses_.producer(result);
    if (position < 0 || excluded_.contains(position) || uses_.is_output(result) ||
        uses_.consumers(result).size() != 1)
      return std::nullopt;
    const Node& node = graph_.nodes[position];
    const Value& value = graph_.values[result];
    const bool is_conv = as_conv(graph_, node).has_value();
    const auto matmul = as_matmul(graph_, node);
    if ((!is_conv && !matmul) || !constant_[node.inputs[1]] || !is_float(value.type) ||
        graph_.values[node.inputs[1]].type == Type::fp8)
      return std::nullopt;
    if (!matmul) return ScalableCall{position, 0, 1};
    const int kernel_rank = static_cast<int>(graph_.values[matmul->b].shape.size());
    return ScalableCall{position, kernel_rank - (matmul->transpose_b ? 2 : 1),
                        static_cast<int>(value.shape.size()) - 1};
  }

  /// The calls that a formula reads once, in place.
  std::map<ValueId, ScalableCall> calls_read_by(const Formula& formula) const {
    std::map<ValueId, std::vector<Expr>> reads;
    for (const Expr& read : reads_of(formula.body)) reads[read->operand].push_back(read);
    std::map<ValueId, ScalableCall> calls;
    for (const auto& [value, nodes] : reads) {
      if (nodes.size() != 1 || !reads_whole_in_place(graph_, nodes[0], formula.indices)) continue;
      if (const auto call = scalable_call(value)) calls.emplace(value, *call);
    }
    return calls;
  }

  void fold_into_calls_of(std::size_t position) {
    Formula formula = open_formula(graph_.nodes[position]);
    calls_ = calls_read_by(formula);
    origin_ = {.locations = graph_.nodes[position].locations};
    std::map<int, std::set<ValueId>> by_axis;
    for (const auto& [value, call] : calls_) by_axis[call.channel_axis].insert(value);
    for (const auto& [axis, values] : by_axis) {
      const Symbol& channel = formula.indices[axis];
      std::unordered_map<const ExprNode*, Expr> done;
      formula.body =
          fold(formula.body, AffineParts(graph_, constant_, formula.body, channel, values), channel, done);
    }
    if (!calls_.empty()) close_formula(graph_.nodes[position], formula);
  }

  /// Works from the root down, so that each affine part is as large as it can be.
  Expr fold(const Expr& node, const AffineParts& parts, const Symbol& channel,
            std::unordered_map<const ExprNode*, Expr>& done) {
    if (const auto found = done.find(node.get()); found != done.end()) return found->second;
    if (!parts.can_fold(node)) {
      return done[node.get()] = map_arguments(
                 node, [&](const Expr& argument) { return fold(argument, parts, channel, done); });
    }
    const Sum sum = parts.take_apart(node);
    Expr bias;
    for (const Expr& shift : sum.shifts) accumulate(bias, shift);
    const Expr probe = shift_probe(sum.shifts);
    Expr total;
    for (const auto& [result, scale] : sum.calls) {
      accumulate(total, convert(result, node->type));
      if (is_one(scale)) continue;
      const ScalableCall& call = calls_.at(result->operand);
      scale_kernel(call, formula_over({channel}, scale));
      if (probe && result->type == Type::f16) shift_probes_.emplace(call.position, probe);
    }
    if (bias) accumulate(total, convert(bias, node->type));
    for (const auto& [term, scale] : sum.others) {
      accumulate(total, binary(Op::multiply, convert(fold(term, parts, channel, done), node->type),
                               convert(scale, node->type)));
    }
    return done[node.get()] = total;
  }

  void scale_kernel(const ScalableCall& call, const Formula& scale) {
    const ValueId old_id = graph_.nodes[call.position].inputs[1];
    const Value old = graph_.values[old_id];
    const Type wide = scale.body->type;
    Formula scaled = conversion_of(graph_, old_id, wide);
    const Expr factor =
        read_at(add_formula(graph_, scale, origin_), wide, {scaled.indices[call.kernel_axis]});
    scaled.body = convert(binary(Op::multiply, scaled.body, factor), old.type);
    const ValueId kernel = add_formula(graph_, scaled, origin_);
    graph_.values[kernel] = old;
    graph_.nodes[call.position].inputs[1] = kernel;
    graph_.values[graph_.nodes[call.position].outputs[0]].range.reset();
    scaled_kernels_.emplace(call.position, kernel);
  }

  Graph graph_;
  Uses uses_;
  std::vector<bool> constant_;
  std::set<int> excluded_;
  std::map<int, ValueId> scaled_kernels_;
  std::multimap<int, Expr> shift_probes_;
  // Of the formula in hand.
  std::map<ValueId, ScalableCall> calls_;
  Node origin_;
};

}  // namespace

Graph fold_scales(const Graph& graph) {
  const ScaleFolder all(graph, {});
  std::set<int> spoilt = spoilt_kernels(all.graph(), all.scaled_kernels());
  spoilt.merge(unbounded_factors(all.graph(), all.shift_probes()));
  std::map<int, ValueId> originals;
  for (const auto& [position, kernel] : all.scaled_kernels())
    originals[position] = graph.nodes[position].inputs[1];
  spoilt.merge(exact_kernels(graph, originals));
  return remove_dead_nodes(spoilt.empty() ? all.graph() : ScaleFolder(graph, spoilt).graph());
}

}  // namespace netrun::ir
