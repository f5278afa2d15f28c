#include "frontend/onnx/rules/arguments.h"
#include "frontend/onnx/rules/rules.h"

namespace netrun::onnx {
namespace {

using Reduce = std::function<Code(const Value& x, const Code& axes, const Code& keep)>;

Rule reduction(Reduce reduce) {
  return [reduce = std::move(reduce)](Operation& op) {
    const Value x = op.input(0);
    const Integers axes = op.integers_or_input("axes", 1).value_or(Integers{});
    const bool takes_all = !op.flag("noop_with_empty_axes") && axes.empty();
    const Code stated = takes_all ? Code() : axes.size() == 1 ? Code(axes[0]) : Code(axes);
    return in_type(op, reduce(x, named("axes", stated), named("keep", op.flag("keepdims", true), false)),
                   x.type());
  };
}

Reduce layer(Word name) {
  return [name](const Value& x, const Code& axes, const Code& keep) { return call(name, {x, axes, keep}); };
}

/// The sum of `term(x)`.
Reduce sum_of(std::function<Code(const Value&)> term) {
  return [term = std::move(term)](const Value& x, const Code& axes, const Code& keep) {
    return call("sum", {term(x), axes, keep});
  };
}

Rule position(Word name) {
  return [name](Operation& op) {
    return call(name, {op.input(0), op.integer("axis", 0), named("keep", op.flag("keepdims", true), false),
                       named("last", op.flag("select_last_index"), false)});
  };
}

Rule loss(Word name) {
  return [name](Operation& op) {
    const Value scores = op.input(0);
    const Code result = call(
        name, {scores, op.input(1), named("weight", op.optional_input(2)),
               named("ignore", op.has("ignore_index") ? Code(op.integer("ignore_index")) : Code()),
               named("reduction",
                     translated(op, "reduction", "mean", {{"mean", ""}, {"sum", "sum"}, {"none", "none"}}))});
    return op.wants_output(1) ? list({result, call("log_softmax", {scores, 1})}) : result;
  };
}

}  // namespace

void add_reduction_rules(Rules& rules) {
  rules["ReduceSum"] = reduction(layer("sum"));
  rules["ReduceMean"] = reduction([](const Value& x, const Code& axes, const Code& keep) {
    return call("mean", {is_float(x.type()) ? Code(x) : converted(x, Type::f64), axes, keep});
  });
  rules["ReduceMax"] = reduction(layer("max"));
  rules["ReduceMin"] = reduction(layer("min"));
  rules["ReduceProd"] = reduction(layer("prod"));
  rules["ReduceL2"] = reduction(layer("vector_norm"));
  rules["ReduceLogSumExp"] = reduction(layer("logsumexp"));
  rules["ReduceL1"] = reduction(sum_of([](const Value& x) { return call("abs", {x}); }));
  rules["ReduceSumSquare"] = reduction(sum_of([](const Value& x) { return binary("**", x, 2); }));
  rules["ReduceLogSum"] = reduction([](const Value& x, const Code& axes, const Code& keep) {
    return call("log", {call("sum", {x, axes, keep})});
  });
  rules["ArgMax"] = position("argmax");
  rules["ArgMin"] = position("argmin");
  rules["NegativeLogLikelihoodLoss"] = loss("nll_loss");
  rules["SoftmaxCrossEntropyLoss"] = loss("cross_entropy");
}

}  // namespace netrun::onnx
