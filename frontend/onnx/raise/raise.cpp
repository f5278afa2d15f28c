#include <cmath>

#include "frontend/onnx/raise/patterns.h"

namespace netrun::onnx {
namespace {

void multiply(Product& product, const Code& code, const Usage& usage) {
  if (const std::optional<double> number = number_of(code); number && !code.value) {
    product.coefficient *= *number;
    return;
  }
  const bool is_shared = code.value && !is_private(code, usage);
  const Codes* factors = is_shared ? nullptr : match(code, "*");
  const Codes* quotient = is_shared ? nullptr : match(code, "/");
  if (factors != nullptr) {
    for (const Code& factor : *factors) multiply(product, factor, usage);
  } else if (quotient != nullptr && !(*quotient)[1].value && number_of((*quotient)[1])) {
    multiply(product, (*quotient)[0], usage);
    product.coefficient /= *number_of((*quotient)[1]);
  } else {
    product.factors.push_back(code);
  }
}

}  // namespace

bool is_private(const Code& code, const Usage& usage) {
  if (usage.count(code.value) != 1) return false;
  const bool is_alias = code.value->kind == Definition::Kind::computed && code.value->code.value;
  return !is_alias || is_private(code.value->code, usage);
}

Product product_of(const Code& code, const Usage& usage) {
  Product product;
  multiply(product, code, usage);
  return product;
}

bool is_close(double stated, double exact, Type type) {
  const double tolerance = type == Type::f64   ? 1e-12
                           : type == Type::f32 ? 2e-6
                           : type == Type::f16 ? 2e-3
                                               : 1e-2;
  return std::isfinite(exact) && std::abs(stated - exact) <= tolerance * std::abs(exact);
}

void raise_patterns(const Script& script) {
  const Usage usage(script);
  for (const Value& value : usage.values()) {
    if (value->kind != Definition::Kind::computed) continue;
    for (const auto pattern :
         {unflatten_product, merge_views, raise_activation, raise_norm, raise_softmax, raise_attention}) {
      if (std::optional<Code> code = pattern(value, usage)) value->code = std::move(*code);
      // It has become another name for a value that was raised before.
      if (value->code.value) break;
    }
  }
  simplify_masks(script);
}

}  // namespace netrun::onnx
