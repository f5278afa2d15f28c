#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "frontend/onnx/raise/patterns.h"

namespace netrun::onnx {
namespace {

constexpr int max_depth = 8;

/// The coefficients of 1, x, x ** 2 and x ** 3.
using Cubic = std::array<double, 4>;

std::optional<Cubic> multiply(const Cubic& a, const Cubic& b) {
  Cubic result{};
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= result.size()) return std::nullopt;
      result[i + j] += a[i] * b[j];
    }
  }
  return result;
}

/// The code as a polynomial in `x`. That covers all the orders in which people multiply.
std::optional<Cubic> cubic_of(const Code& code, const Code& x, int depth = 0) {
  if (code == x) return Cubic{0, 1};
  if (const std::optional<double> number = number_of(code); number && !code.value) return Cubic{*number};
  const Code& inner = opened(code);
  if (inner.kind != Code::Kind::binary || depth > max_depth) return std::nullopt;
  std::optional<Cubic> a = cubic_of(inner.parts[0], x, depth + 1);
  const std::optional<Cubic> b = a ? cubic_of(inner.parts[1], x, depth + 1) : std::nullopt;
  if (!b) return std::nullopt;
  if (inner.text == "*") return multiply(*a, *b);
  if (inner.text == "/" && *b == Cubic{(*b)[0]}) return multiply(*a, {1 / (*b)[0]});
  if (inner.text == "**" && *a == Cubic{0, 1} && *b == Cubic{3}) return Cubic{0, 0, 0, 1};
  if (inner.text != "+") return std::nullopt;
  std::ranges::transform(*a, *b, a->begin(), std::plus());
  return a;
}

/// The `erf` or `tanh` under some arithmetic.
const Code* find_curve(const Code& code, int depth = 0) {
  if (match(code, "erf") != nullptr || match(code, "tanh") != nullptr) return &code;
  if (opened(code).kind != Code::Kind::binary || depth > 2) return nullptr;
  const Code* left = find_curve(opened(code).parts[0], depth + 1);
  return left != nullptr ? left : find_curve(opened(code).parts[1], depth + 1);
}

std::optional<Code> as_gelu(const Code& x, const Code& gate, double coefficient, Type type) {
  const Code* curve = find_curve(gate);
  if (curve == nullptr) return std::nullopt;
  const auto is_like = [&](const std::optional<Cubic>& stated, const Cubic& exact) {
    return stated &&
           std::ranges::equal(*stated, exact, [&](double a, double b) { return is_close(a, b, type); });
  };
  if (!is_like(cubic_of(gate, *curve), {0.5 / coefficient, 0.5 / coefficient})) return std::nullopt;
  const std::optional<Cubic> inner = cubic_of(positional(*curve, 0), x);
  if (match(*curve, "erf") != nullptr)
    return is_like(inner, {0, std::sqrt(0.5)}) ? std::optional(call("gelu", {x})) : std::nullopt;
  const double slope = std::sqrt(2 / std::numbers::pi);
  if (!is_like(inner, {0, slope, 0, 0.044715 * slope})) return std::nullopt;
  return call("gelu", {x, named("approximate", onnx::quoted("tanh"))});
}

std::optional<Code> as_gated(const Code& x, const Code& gate) {
  if (opened(gate) == call("sigmoid", {x})) return call("silu", {x});
  if (opened(gate) == call("hard_sigmoid", {x})) return call("hard_swish", {x});
  return std::nullopt;
}

}  // namespace

std::optional<Code> raise_activation(const Value& value, const Usage& usage) {
  const Product product = product_of(value->code, usage);
  if (!is_float(value.type()) || product.factors.size() != 2) return std::nullopt;
  for (const int side : {0, 1}) {
    const Code& x = product.factors[side];
    const Code& gate = product.factors[1 - side];
    std::optional<Code> raised = product.coefficient == 1 ? as_gated(x, gate) : std::nullopt;
    if (!raised) raised = as_gelu(x, gate, product.coefficient, value.type());
    if (raised) return raised;
  }
  return std::nullopt;
}

}  // namespace netrun::onnx
