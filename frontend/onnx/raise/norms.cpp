#include <algorithm>

#include "frontend/onnx/raise/patterns.h"

namespace netrun::onnx {
namespace {

/// The x of `mean(x, axes = -1, keep = true)`, or null.
const Code* row_mean_of(const Code& code, std::int64_t rank) {
  if (match(code, "mean") == nullptr || argument(code, "keep") != true) return nullptr;
  const Code& axes = argument(code, "axes");
  return axes == -1 || axes == rank - 1 ? &positional(code, 0) : nullptr;
}

bool is_square_of(const Code& code, const Code& x) {
  const Codes* power = match(code, "**");
  return opened(code) == x * x || (power != nullptr && (*power)[0] == x && number_of((*power)[1]) == 2);
}

/// The eps of `sqrt(mean(x ** 2) + eps)`.
std::optional<Code> epsilon_of(const Code& root, const Code& x, std::int64_t rank) {
  const Codes* sum = match(root, "sqrt") != nullptr ? match(positional(root, 0), "+") : nullptr;
  for (int side = 0; sum != nullptr && side < 2; ++side) {
    const Code* squares = row_mean_of((*sum)[side], rank);
    const Code& eps = (*sum)[1 - side];
    if (squares != nullptr && is_square_of(*squares, x) && eps.kind == Code::Kind::real) return eps;
  }
  return std::nullopt;
}

/// For `x / root`.
std::optional<Code> as_norm(const Code& x, const Code& root, std::int64_t rank) {
  const std::optional<Code> eps = epsilon_of(root, x, rank);
  if (!eps) return std::nullopt;
  const Codes* difference = match(x, "-");
  const Code* source = difference != nullptr ? row_mean_of((*difference)[1], rank) : nullptr;
  const bool is_centred = source != nullptr && *source == (*difference)[0];
  return call(is_centred ? Word("layer_norm") : Word("rms_norm"),
              {is_centred ? *source : x, named("eps", *eps, 1e-5F)});
}

/// For `x / divisor`, where PyTorch's `normalize` has `clip(vector_norm(x), eps)`.
std::optional<Code> as_normalize(const Code& x, const Code& divisor) {
  const bool is_expanded =
      match(divisor, "expand") != nullptr && x.value && x.value.shape() == divisor.value.shape();
  const Code& floored = is_expanded ? positional(divisor, 0) : divisor;
  if (match(floored, "clip") == nullptr && match(floored, "maximum") == nullptr) return std::nullopt;
  const Code& norm = positional(floored, 0);
  const Code& eps = positional(floored, 1);
  const Code& axis = argument(norm, "axes");
  if (match(norm, "vector_norm") == nullptr || positional(norm, 0) != x || argument(norm, "keep") != true ||
      axis.kind != Code::Kind::integer || eps.kind != Code::Kind::real || !positional(floored, 2).is_none()) {
    return std::nullopt;
  }
  return call("normalize", {x, named("axis", axis), named("eps", eps, 1e-12F)});
}

/// A norm over the last axis that has its first `count` arguments, with `vector` as the next.
std::optional<Code> extend_norm(const Code& norm, std::size_t count, const Code& vector, const Usage& usage) {
  const bool takes_more =
      match(norm, "layer_norm") != nullptr || (match(norm, "rms_norm") != nullptr && count == 1);
  if (!takes_more || usage.count(norm.value) != 1 || !argument(norm, "axes").is_none()) return std::nullopt;
  const Code& last = positional(norm, count - 1);
  if (last.is_none() || !positional(norm, count).is_none() ||
      (count == 2 && float_constant(last, 1) == nullptr))
    return std::nullopt;
  if (float_constant(vector, 1) == nullptr || vector.value.shape()[0] != norm.value.shape().back())
    return std::nullopt;
  Code extended = opened(norm);
  extended.parts.insert(extended.parts.begin() + static_cast<std::ptrdiff_t>(count), vector);
  return extended;
}

bool is_filled_with(const Code& code, double number) {
  if (float_constant(code) == nullptr) return false;
  const Tensor wide = code.value.constant()->to(Type::f64);
  return std::ranges::count(wide.elements<double>(), number) == wide.size();
}

/// A constant that is used once and has an entry for each channel of `x`.
bool is_per_channel(const Code& code, const Value& x, const Usage& usage) {
  Shape shape(x.rank() - 1, 1);
  shape[0] = x.shape()[1];
  return float_constant(code) != nullptr && code.value->kind == Definition::Kind::weight &&
         usage.count(code.value) == 1 && code.value.shape() == shape;
}

/// PyTorch writes a group norm as a plain instance norm of `[batch, groups, -1]`, times a gain, plus a bias.
std::optional<Code> as_group_norm(const Value& value, const Usage& usage) {
  const Codes* product = match(value->code.parts[0], "*");
  if (product == nullptr || value.rank() < 3 || !is_private(value->code.parts[0], usage)) return std::nullopt;
  const auto unshaped = [](const Code& code) {
    return match(code, "reshape") != nullptr ? positional(code, 0) : code;
  };
  const Code norm = unshaped((*product)[0]);
  if (match(norm, "instance_norm") == nullptr || !is_filled_with(positional(norm, 1), 1) ||
      !is_filled_with(positional(norm, 2), 0)) {
    return std::nullopt;
  }
  const Shape& grouped = norm.value.shape();
  const Value x = unshaped(positional(norm, 0)).value;
  const std::array vectors{(*product)[1], value->code.parts[1]};
  const auto suits = [&](const Code& vector) { return is_per_channel(vector, value, usage); };
  if (!x || x.shape() != value.shape() || (*product)[0].value.shape() != x.shape() ||
      grouped[0] != x.shape()[0] || !std::ranges::all_of(vectors, suits) ||
      !x.shape()[1].divisible_by(grouped[1].value())) {
    return std::nullopt;
  }
  for (const Code& vector : vectors) {
    vector.value->shape = {x.shape()[1]};
    vector.value->constant = vector.value->constant->reshaped({x.shape()[1].value()});
  }
  return call("group_norm", {x, grouped[1], vectors[0], vectors[1], named("eps", argument(norm, "eps"))});
}

}  // namespace

std::optional<Code> raise_norm(const Value& value, const Usage& usage) {
  const Code& code = value->code;
  if (code.kind != Code::Kind::binary || !is_float(value.type())) return std::nullopt;
  if (code.text == "/") {
    const std::optional<Code> unit = as_normalize(code.parts[0], code.parts[1]);
    return unit ? unit : as_norm(code.parts[0], code.parts[1], value.rank());
  }
  if (code.text != "*" && code.text != "+") return std::nullopt;
  if (std::optional<Code> raised = code.text == "+" ? as_group_norm(value, usage) : std::nullopt)
    return raised;
  for (const int side : {0, 1}) {
    const Code& x = code.parts[side];
    const Code& other = code.parts[1 - side];
    std::optional<Code> raised = extend_norm(x, code.text == "*" ? 1 : 2, other, usage);
    const Codes* reciprocal = code.text == "*" ? match(other, "/") : nullptr;
    if (reciprocal != nullptr && !(*reciprocal)[0].value && number_of((*reciprocal)[0]) == 1)
      raised = as_norm(x, (*reciprocal)[1], value.rank());
    if (raised) return raised;
  }
  return std::nullopt;
}

}  // namespace netrun::onnx
