#include <bit>

#include "frontend/onnx/builder.h"
#include "frontend/onnx/rules/arguments.h"
#include "frontend/onnx/rules/rules.h"

namespace netrun::onnx {
namespace {

/// The node's own, or one made from its result's name, so that no two nodes share their numbers. Each
/// call of a function and each round that is written out moves it on.
Code seed(Operation& op) {
  const std::uint32_t earlier = op.builder().draws[op.result_name()]++;
  // A large odd step keeps these apart from the seeds of similar names.
  const std::uint32_t shift = earlier * 0x9E3779B1U;
  if (op.has("seed")) return std::bit_cast<std::uint32_t>(op.real("seed")) + shift;
  std::uint32_t hash = 0;
  for (const char letter : op.result_name()) hash = (31 * hash) + static_cast<unsigned char>(letter);
  return hash + shift;
}

Code random_call(Operation& op, Word layer, const char* first, const char* second) {
  const Value like = op.optional_input(0);
  return call(layer, {like ? Code(like.shape()) : op.integers("shape"), op.real(first, 0), op.real(second, 1),
                      named("seed", seed(op)),
                      named("type", op.element_type("dtype", like ? like.type() : Type::f32), Type::f32)});
}

Code bernoulli(Operation& op) {
  const Value chances = op.input(0);
  const Code drawn = binary("<", call("rand", {chances.shape(), named("seed", seed(op))}), chances);
  return in_type(op, drawn, op.element_type("dtype", chances.type()));
}

Code eye_like(Operation& op) {
  const Value like = input_of_rank(op, 0, 2);
  return call("eye", {like.shape()[0], like.shape()[1], named("diagonal", op.integer("k", 0), 0),
                      named("type", op.element_type("dtype", like.type()), Type::f32)});
}

}  // namespace

void add_fill_rules(Rules& rules) {
  rules["RandomUniform"] = [](Operation& op) { return random_call(op, "rand", "low", "high"); };
  rules["RandomNormal"] = [](Operation& op) { return random_call(op, "randn", "mean", "scale"); };
  rules["RandomUniformLike"] = rules["RandomUniform"];
  rules["RandomNormalLike"] = rules["RandomNormal"];
  rules["Bernoulli"] = bernoulli;
  rules["EyeLike"] = eye_like;
}

}  // namespace netrun::onnx
