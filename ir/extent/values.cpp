// The value of an extent at some values of its dimensions. It builds no expression, so it is quick enough to
// run whenever a shape changes.

#include <fmt/format.h>
#include <netrun/error.h>

#include <algorithm>
#include <array>

#include "ir/extent/builder.h"

namespace netrun::ir {
namespace {

/// What went wrong on the way to a value.
struct Mishaps {
  bool overflow = false;
  bool zero_divisor = false;
};

std::int64_t apply(Factor::Kind kind, std::int64_t left, std::int64_t right, Mishaps& mishaps) {
  if (kind == Factor::Kind::minimum) return std::min(left, right);
  if (kind == Factor::Kind::maximum) return std::max(left, right);
  mishaps.zero_divisor |= right == 0;
  if (right == 0) return 0;
  if (kind == Factor::Kind::floor_div) return floor_quotient(left, right);
  const std::int64_t rest = right == -1 ? 0 : left % right;
  return rest != 0 && (rest < 0) != (right < 0) ? rest + right : rest;
}

template <class Lookup>
std::int64_t evaluate(const Extent& extent, const Lookup& value_of, Mishaps& mishaps) {
  std::int64_t sum = extent.offset();
  for (const Term& term : extent.terms()) {
    std::int64_t product = term.coefficient;
    for (const Factor& factor : term.factors) {
      const std::int64_t value = factor.symbol ? value_of(*factor.symbol)
                                               : apply(factor.kind, evaluate(factor.left, value_of, mishaps),
                                                       evaluate(factor.right, value_of, mishaps), mishaps);
      mishaps.overflow |= __builtin_mul_overflow(product, value, &product);
    }
    mishaps.overflow |= __builtin_add_overflow(sum, product, &sum);
  }
  return sum;
}

template <class Lookup>
std::int64_t evaluate(const Extent& extent, const Lookup& value_of) {
  Mishaps mishaps;
  const std::int64_t value = evaluate(extent, value_of, mishaps);
  if (mishaps.overflow) throw Error("an extent or index does not fit in 64 bits");
  return value;
}

struct Corner {
  bool high_dimensions = false;
  bool high_indices = false;
  mutable Mishaps mishaps{};
  mutable bool is_empty = false;

  std::int64_t operator()(const Symbol& symbol) const {
    if (!symbol.is_index()) return high_dimensions ? symbol.range().max : symbol.range().min;
    const std::int64_t count = evaluate(symbol.extent(), *this, mishaps);
    is_empty |= count <= 0;
    return high_indices && count > 0 ? count - 1 : 0;
  }
};

}  // namespace

bool is_negative_at_a_corner(const Extent& extent) {
  return std::ranges::any_of(
      std::array{Corner{true, true}, Corner{false, true}, Corner{false, false}, Corner{true, false}},
      [&](const Corner& corner) {
        return evaluate(extent, corner, corner.mishaps) < 0 && !corner.is_empty && !corner.mishaps.overflow &&
               !corner.mishaps.zero_divisor;
      });
}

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
