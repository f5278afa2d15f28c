#include <cmath>

#include "frontend/onnx/script.h"

namespace netrun::onnx {
namespace {

/// A number takes the type of the tensor that it meets, whereas an f32 tensor widens that.
void widen_tiny_operands(Code& code) {
  // Below this, f16 is off by over 3%, and soon gives 0.
  constexpr float least_narrow = 1e-6F;
  const bool chooses =
      code.text == "clip" || code.text == "maximum" || code.text == "minimum" || code.text == "where";
  if (code.kind != Code::Kind::binary && !chooses) return;
  for (Code& part : code.parts) {
    widen_tiny_operands(part);
    if (part.kind == Code::Kind::real && part.number != 0 && std::abs(part.number) < least_narrow)
      part = call("tensor", {part, Type::f32});
  }
}

}  // namespace

void widen_epsilons(const Script& script) {
  const Usage usage(script);
  for (const Value& value : usage.values()) {
    if (value->kind != Definition::Kind::computed) continue;
    // A comparison has the type of its operands only within.
    bool is_f32 = value.type() == Type::f32;
    if (value.type() == Type::boolean)
      for_each_value(value->code, [&](const Value& operand) { is_f32 |= operand.type() == Type::f32; });
    if (is_f32) widen_tiny_operands(value->code);
  }
}

}  // namespace netrun::onnx
