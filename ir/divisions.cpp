#include "ir/divisions.h"

#include <algorithm>
#include <optional>

namespace netrun::ir {
namespace {

struct Division {
  Symbol index;
  std::int64_t divisor = 1;
};

std::optional<Division> find_division(const Extent& extent, const std::vector<Symbol>& indices) {
  for (const Term& term : extent.terms()) {
    for (const Factor& factor : term.factors) {
      if (factor.kind != Factor::Kind::floor_div && factor.kind != Factor::Kind::floor_mod) continue;
      const std::int64_t divisor = factor.right.constant().value_or(0);
      for (const Symbol& index : indices) {
        const std::int64_t range = index.extent().constant().value_or(0);
        if (factor.left == index && divisor > 1 && divisor < range && range % divisor == 0) {
          return Division{.index = index, .divisor = divisor};
        }
      }
      if (auto inner = find_division(factor.left, indices)) return inner;
    }
  }
  return std::nullopt;
}

std::optional<Division> find_division(std::span<const Expr> expressions, const std::vector<Symbol>& indices) {
  std::optional<Division> found;
  for (const Expr& root : expressions) {
    visit(root, [&](const Expr& expr) {
      if (!found) found = find_division(expr->extent, indices);
    });
  }
  return found;
}

}  // namespace

void split_divided_indices(std::vector<Symbol>& indices, std::span<Expr> expressions) {
  while (const std::optional<Division> division = find_division(expressions, indices)) {
    const auto& [index, divisor] = *division;
    const Symbol quotient = Symbol::index(index.name(), index.extent().value() / divisor);
    const Symbol remainder = Symbol::index(index.name(), divisor);
    const Substitution whole{{index, (Extent(quotient) * divisor) + remainder}};
    for (Expr& expr : expressions) expr = substitute(expr, whole);
    const auto place = std::ranges::find(indices, index);
    *place = remainder;
    indices.insert(place, quotient);
  }
}

}  // namespace netrun::ir
