#include "frontend/onnx/rules/rules.h"

namespace netrun::onnx {
namespace {

Code scaled(Code x, float factor) { return factor == 1 ? x : factor * std::move(x); }

Code gemm(Operation& op) {
  const Value a = op.input(0);
  const Code left = op.flag("transA") ? call("transpose", {a}) : a;
  Code result = call("matmul", {left, op.input(1), named("transpose_b", op.flag("transB"), false)});
  result = scaled(result, op.real("alpha", 1));
  const float beta = op.real("beta", 1);
  if (const Value c = op.optional_input(2); c && beta != 0) result = result + scaled(c, beta);
  return converted(op.evaluate(result), a.type());
}

}  // namespace

void add_product_rules(Rules& rules) {
  rules["MatMul"] = [](Operation& op) { return call("matmul", {op.input(0), op.input(1)}); };
  rules["Gemm"] = gemm;
}

}  // namespace netrun::onnx
