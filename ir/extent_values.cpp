// The value of an extent at some values of its dimensions. It builds no expression, so it is quick enough to
// run whenever a shape changes.

#include <fmt/format.h>
#include <netrun/error.h>

#include <algorithm>

#include "ir/extent_builder.h"

namespace netrun::ir {
namespace {

template <class Lookup>
std::int64_t evaluate(const Extent& extent, const Lookup& value_of) {
  std::int64_t sum = extent.offset();
  bool overflows = false;
  for (const Term& term : extent.terms()) {
    std::int64_t product = term.coefficient;
    for (const Factor& factor : term.factors) {
      if (factor.symbol) {
        overflows |= __builtin_mul_overflow(product, value_of(*factor.symbol), &product);
        continue;
      }
      const std::int64_t left = evaluate(factor.left, value_of);
      const std::int64_t right = evaluate(factor.right, value_of);
      std::int64_t value =
          factor.kind == Factor::Kind::minimum ? std::min(left, right) : std::max(left, right);
      if (factor.kind == Factor::Kind::floor_div || factor.kind == Factor::Kind::floor_mod) {
        const std::int64_t quotient = right == 0 ? 0 : floor_quotient(left, right);
        value = factor.kind == Factor::Kind::floor_div || right == 0 ? quotient : left - quotient * right;
      }
      overflows |= __builtin_mul_overflow(product, value, &product);
    }
    overflows |= __builtin_add_overflow(sum, product, &sum);
  }
  if (overflows) throw Error("an extent or index does not fit in 64 bits");
  return sum;
}

}  // namespace

bool Extent::uses_dimensions() const {
  return std::ranges::any_of(terms(), [](const Term& term) {
    return std::ranges::any_of(term.factors, [](const Factor& factor) {
      return factor.symbol ? !factor.symbol->is_index()
                           : factor.left.uses_dimensions() || factor.right.uses_dimensions();
    });
  });
}

bool Extent::uses_indices() const {
  return std::ranges::any_of(terms(), [](const Term& term) {
    return std::ranges::any_of(term.factors, [](const Factor& factor) {
      return factor.symbol ? factor.symbol->is_index()
                           : factor.left.uses_indices() || factor.right.uses_indices();
    });
  });
}

std::int64_t Extent::at(const Dims& dims) const {
  return evaluate(*this, [&](const Symbol& symbol) {
    const auto found = dims.find(symbol.name());
    if (symbol.is_index() || found == dims.end())
      throw NotConstant(fmt::format("'{}' has no value in the extent {}", symbol.name(), to_string(*this)));
    return found->second;
  });
}

std::int64_t Extent::typical() const {
  return evaluate(*this, [](const Symbol& symbol) { return symbol.typical(); });
}

std::vector<std::int64_t> values(const Shape& shape, const Dims& dims) {
  std::vector<std::int64_t> result;
  for (const Extent& extent : shape) result.push_back(extent.at(dims));
  return result;
}

}  // namespace netrun::ir
