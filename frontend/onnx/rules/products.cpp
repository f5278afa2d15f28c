#include "frontend/onnx/rules/arguments.h"
#include "frontend/onnx/rules/rules.h"

namespace netrun::onnx {
namespace {

Code scaled(Code x, float factor) { return factor == 1 ? x : factor * std::move(x); }

/// With its last two axes swapped, if it has two.
Code transposed(const Value& x) {
  if (x.rank() < 3) return call("transpose", {x});
  Integers order = axes_between(0, x.rank());
  std::swap(order[x.rank() - 1], order[x.rank() - 2]);
  return call("transpose", {x, order});
}

Code gemm(Operation& op) {
  const Value a = op.input(0);
  const Code left = op.flag("transA") ? transposed(a) : a;
  Code result = call("matmul", {left, op.input(1), named("transpose_b", op.flag("transB"), false)});
  result = scaled(result, op.real("alpha", 1));
  const float beta = op.real("beta", 1);
  if (const Value c = op.optional_input(2); c && beta != 0) result = result + scaled(c, beta);
  return converted(op.evaluate(result), a.type());
}

/// Scales and zero points that are vectors go by the rows of the left side, and by the columns of the right.
Code side_axis(const Value& side, bool is_left) {
  return named("axis", is_left && side.rank() > 1 ? -2 : -1);
}

Code matmul_integer(Operation& op) {
  const auto side = [&](std::size_t position) {
    const Value q = op.input(position);
    return call("remove_zero_point", {q, op.optional_input(position + 2), side_axis(q, position == 0)});
  };
  return call("matmul", {side(0), side(1)});
}

Code quantized_matmul(Operation& op) {
  const auto side = [&](std::size_t position) {
    const Value q = op.input(position);
    return call("dequantize", {q, converted(op.input(position + 1), Type::f32), op.input(position + 2),
                               side_axis(q, position == 0)});
  };
  return call("quantize", {call("matmul", {side(0), side(3)}), op.input(6), op.input(7).type(), op.input(7)});
}

}  // namespace

void add_product_rules(Rules& rules) {
  rules["MatMul"] = [](Operation& op) { return call("matmul", {op.input(0), op.input(1)}); };
  rules["Gemm"] = gemm;
  rules["MatMulInteger"] = matmul_integer;
  rules["QLinearMatMul"] = quantized_matmul;
  rules["DynamicQuantizeLinear"] = [](Operation& op) { return call("quantize_to_range", {op.input(0)}); };
  rules["Einsum"] = [](Operation& op) {
    return call("einsum", {onnx::quoted(op.text("equation")), op.inputs()});
  };
  rules["Det"] = [](Operation& op) { return call("det", {op.input(0)}); };
}

}  // namespace netrun::onnx
