#include "backend/tail.h"

#include <algorithm>
#include <vector>

#include "backend/operands.h"
#include "ir/analysis.h"
#include "ir/calls.h"
#include "ir/evaluator.h"

namespace netrun::backend {
namespace {

using ir::Expr;
using ir::Op;

Expr skip_converts(Expr expr) {
  while (expr->op == Op::convert && is_float(expr->type) && is_float(expr->arguments[0]->type)) {
    expr = expr->arguments[0];
  }
  return expr;
}

/// The x of `maximum(x, 0)`, or null.
Expr relu_argument(const Expr& expr) {
  if (expr->op != Op::maximum) return nullptr;
  for (const int side : {0, 1}) {
    const Expr other = skip_converts(expr->arguments[1 - side]);
    if (other->op == Op::literal && other->number == 0) return expr->arguments[side];
  }
  return nullptr;
}

class TailMatcher {
 public:
  TailMatcher(const ir::Graph& region, const ir::Node& node, const Tail& bare, std::size_t channel_axis)
      : region_(region),
        node_(node),
        formula_(*node.as<ir::Formula>()),
        channel_(formula_.indices[channel_axis]),
        tail_(bare) {}

  std::optional<Tail> match() {
    Expr sum = skip_converts(formula_.body);
    if (Expr argument = relu_argument(sum)) {
      tail_.activation = Tail::Activation::relu;
      sum = std::move(argument);
    }
    std::vector<Expr> terms;
    if (!collect_terms(sum, terms)) return std::nullopt;
    for (const Expr& term : terms) {
      if (!take_call(term) && !take_residual(term) && !take_bias(term)) return std::nullopt;
    }
    return has_call_ ? std::optional(tail_) : std::nullopt;
  }

 private:
  /// The terms of a sum; false if there are more than a call, a bias and a residual. Terms that are added
  /// apart from the call may cancel, so they count as one.
  bool collect_terms(const Expr& sum, std::vector<Expr>& terms) const {
    const Expr expr = skip_converts(sum);
    const auto is_call = [&](const ir::ExprNode& part) {
      return part.op == Op::read && node_.inputs[part.operand] == tail_.call->outputs[0];
    };
    if (expr->op == Op::add && ir::any_node(expr, is_call))
      return collect_terms(expr->arguments[0], terms) && collect_terms(expr->arguments[1], terms);
    terms.push_back(expr);
    return terms.size() <= 3;
  }

  /// The value that `term` reads whole and in place, or -1.
  ir::ValueId whole_operand(const Expr& term) const {
    if (!ir::reads_in_place(term, formula_.indices)) return -1;
    const ir::ValueId value = node_.inputs[term->operand];
    return region_.values[value].shape == region_.values[tail_.output].shape ? value : -1;
  }

  bool take_call(const Expr& term) {
    if (has_call_ || whole_operand(term) != tail_.call->outputs[0]) return false;
    has_call_ = true;
    return true;
  }

  bool take_residual(const Expr& term) {
    const auto port = std::ranges::find(region_.inputs, whole_operand(term), &ir::Port::value);
    if (tail_.residual || port == region_.inputs.end()) return false;
    tail_.residual = static_cast<int>(port - region_.inputs.begin());
    return true;
  }

  bool is_channel_constant(const Expr& term) const {
    if (term->op == Op::literal) return true;
    if (term->op != Op::read || ir::constant_of(region_, node_.inputs[term->operand]) == nullptr)
      return false;
    const auto subscripts = ir::static_subscripts(term);
    return subscripts && std::ranges::all_of(*subscripts, [&](const ir::Extent& subscript) {
             return std::ranges::none_of(formula_.indices, [&](const ir::Symbol& index) {
               return index != channel_ && subscript.uses(index);
             });
           });
  }

  /// Evaluating the term takes care of a bias's own shape, offset and type.
  bool take_bias(const Expr& term) {
    if (tail_.bias || !is_channel_constant(term)) return false;
    std::vector<ir::Value> operands;
    std::vector<const void*> addresses;
    for (const ir::ValueId input : node_.inputs) {
      const Tensor* constant = ir::constant_of(region_, input);
      operands.push_back({.type = region_.values[input].type, .shape = region_.values[input].shape});
      addresses.push_back(constant == nullptr ? nullptr : constant->data());
    }
    tail_.bias = Tensor(Type::f32, {channel_.extent().value()});
    ir::CompiledFormula({.indices = {channel_}, .body = term}, operands, {.shape = {channel_.extent()}})
        .run(addresses, tail_.bias->data());
    return true;
  }

  const ir::Graph& region_;
  const ir::Node& node_;
  const ir::Formula& formula_;
  ir::Symbol channel_;
  Tail tail_;
  bool has_call_ = false;
};

}  // namespace

std::optional<Tail> match_tail(const ir::Graph& region) {
  const std::vector<const ir::Node*> work = computed_nodes(region);
  if (work.empty() || work.size() > 2 || region.outputs.size() != 1) return std::nullopt;
  const ir::Node& call = *work.front();
  const bool is_conv = ir::as_conv(region, call).has_value();
  if (!is_conv && !ir::as_matmul(region, call)) return std::nullopt;

  Tail bare{.call = &call, .output = region.outputs[0].value};
  const ir::Value& result = region.values[call.outputs[0]];
  const ir::Value& output = region.values[bare.output];
  if (work.back()->outputs[0] != bare.output || output.shape != result.shape) return std::nullopt;
  if (!is_float(result.type) || !is_float(output.type)) return std::nullopt;
  if (work.size() == 1) return bare;
  // An f32 bias would cost f64 its digits.
  if (work.back()->as<ir::Formula>() == nullptr || output.type == Type::f64) return std::nullopt;
  return TailMatcher(region, *work.back(), bare, is_conv ? 1 : result.shape.size() - 1).match();
}

}  // namespace netrun::backend
