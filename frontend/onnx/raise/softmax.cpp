#include "frontend/onnx/raise/patterns.h"

namespace netrun::onnx {
namespace {

/// The one axis along which `code` is `reduction(x, keep = true)`.
std::optional<std::int64_t> reduced_axis(const Code& code, std::string_view reduction, std::int64_t rank) {
  const Code& axes = argument(code, "axes");
  if (match(code, reduction) == nullptr || argument(code, "keep") != true || axes.kind != Code::Kind::integer)
    return std::nullopt;
  return (axes.extent.value() + rank) % rank;
}

}  // namespace

/// With `z = x - max(x)`: `exp(z) / sum(exp(z))`, and `z - log(sum(exp(z)))`.
std::optional<Code> raise_softmax(const Value& value, const Usage& /*usage*/) {
  const Code& code = value->code;
  const bool is_log = match(code, "-") != nullptr && match(code.parts[1], "log") != nullptr;
  if (!is_log && match(code, "/") == nullptr) return std::nullopt;
  const Code& total = is_log ? positional(code.parts[1], 0) : code.parts[1];
  const std::optional<std::int64_t> axis =
      value.rank() > 0 ? reduced_axis(total, "sum", value.rank()) : std::nullopt;
  const Code& powers = positional(total, 0);
  if (!axis || match(powers, "exp") == nullptr) return std::nullopt;
  const Code& z = positional(powers, 0);
  const Codes* difference = match(z, "-");
  if (code.parts[0] != (is_log ? z : powers) || difference == nullptr) return std::nullopt;
  const Code& x = (*difference)[0];
  if (reduced_axis((*difference)[1], "max", value.rank()) != axis || positional((*difference)[1], 0) != x)
    return std::nullopt;
  return call(is_log ? Word("log_softmax") : Word("softmax"), {x, named("axis", *axis, value.rank() - 1)});
}

}  // namespace netrun::onnx
