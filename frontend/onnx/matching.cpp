#include "frontend/onnx/matching.h"

namespace netrun::onnx {
namespace {

const Code nothing;

}  // namespace

const Code& opened(const Code& code) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): callers copy what comes of a temporary.
  return code.value && code.value->kind == Definition::Kind::computed ? opened(code.value->code) : code;
}

const Codes* match(const Code& code, std::string_view name) {
  const Code& inner = opened(code);
  const bool applies = inner.kind == Code::Kind::call || inner.kind == Code::Kind::binary;
  return applies && inner.text == name ? &inner.parts : nullptr;
}

const Code& positional(const Code& call, std::size_t position) {
  const Codes& parts = opened(call).parts;
  return position < parts.size() && parts[position].kind != Code::Kind::named ? parts[position] : nothing;
}

const Code& argument(const Code& call, std::string_view name) {
  for (const Code& part : opened(call).parts) {
    if (part.kind == Code::Kind::named && part.text == name) return part.parts[0];
  }
  return nothing;
}

std::optional<double> number_of(const Code& code) {
  if (code.kind == Code::Kind::real) return code.number;
  if (code.kind == Code::Kind::integer) return code.extent.constant();
  const std::optional<Code> literal = code.value ? literal_of(code.value) : std::nullopt;
  return literal ? number_of(*literal) : std::nullopt;
}

const Tensor* float_constant(const Code& code, std::optional<std::size_t> rank) {
  const Tensor* tensor = code.value ? code.value.constant() : nullptr;
  const bool suits = tensor != nullptr && adapts(tensor->type()) && (!rank || tensor->shape().size() == rank);
  return suits ? tensor : nullptr;
}

}  // namespace netrun::onnx
