#include "frontend/onnx/rules/rules.h"

namespace netrun::onnx {
namespace {

Rule reduction(Word layer) {
  return [layer](Operation& op) -> Code {
    const Value x = op.input(0);
    const Integers axes = op.integers_or_input("axes", 1).value_or(Integers{});
    const Code keep = named("keep", op.flag("keepdims", true), false);
    if (op.flag("noop_with_empty_axes") && axes.empty()) return x;
    const Code stated = axes.empty() ? Code() : axes.size() == 1 ? Code(axes[0]) : Code(axes);
    return converted(op.evaluate(call(layer, {x, named("axes", stated), keep})), x.type());
  };
}

}  // namespace

void add_reduction_rules(Rules& rules) {
  rules["ReduceSum"] = reduction("sum");
  rules["ReduceMean"] = reduction("mean");
  rules["ReduceMax"] = reduction("max");
  rules["ReduceMin"] = reduction("min");
  rules["ReduceProd"] = reduction("prod");
}

}  // namespace netrun::onnx
