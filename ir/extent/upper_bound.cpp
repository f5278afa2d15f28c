// Interval arithmetic whose ends are extents.

#include <utility>

#include "ir/extent.h"

namespace netrun::ir {
namespace {

struct Ends {
  Extent low;
  Extent high;
};

Ends constant_ends(const Extent& extent) { return {extent.bounds().min, extent.bounds().max}; }

Extent extent_of(const Factor& factor) {
  return factor.symbol ? Extent(*factor.symbol) : apply(factor.kind, factor.left, factor.right);
}

class Bounder {
 public:
  explicit Bounder(const std::set<Symbol>& symbols) : symbols_(&symbols) {}

  Ends of(const Extent& extent) const {
    if (!varies(extent)) return {extent, extent};
    Ends sum{extent.offset(), extent.offset()};
    for (const Term& term : extent.terms()) {
      Ends product = of(term.factors);
      if (term.coefficient < 0) std::swap(product.low, product.high);
      sum = {sum.low + product.low * term.coefficient, sum.high + product.high * term.coefficient};
    }
    return sum;
  }

 private:
  bool varies(const Extent& extent) const { return uses_any({extent}, *symbols_); }

  Ends of(const std::vector<Factor>& factors) const {
    Ends product{1, 1};
    Extent whole = 1;
    bool has_sign = false;
    for (const Factor& factor : factors) {
      const Ends ends = of(factor);
      has_sign |= ends.low.bounds().min < 0;
      product = {product.low * ends.low, product.high * ends.high};
      whole = whole * extent_of(factor);
    }
    return has_sign && factors.size() > 1 && varies(whole) ? constant_ends(whole) : product;
  }

  Ends of(const Factor& factor) const {
    const Extent whole = extent_of(factor);
    if (!varies(whole)) return {whole, whole};
    const bool has_fixed_divisor =
        factor.kind == Factor::Kind::floor_div && !varies(factor.right) && factor.right.bounds().min > 0;
    if (factor.kind != Factor::Kind::minimum && factor.kind != Factor::Kind::maximum && !has_fixed_divisor)
      return constant_ends(whole);
    // These grow with their arguments.
    const Ends left = of(factor.left);
    const Ends right = of(factor.right);
    return {apply(factor.kind, left.low, right.low), apply(factor.kind, left.high, right.high)};
  }

  const std::set<Symbol>* symbols_;
};

}  // namespace

Extent upper_bound(const Extent& extent, const std::set<Symbol>& symbols) {
  const Extent bound = Bounder(symbols).of(extent).high;
  return bound == extent ? bound : maximum(minimum(bound, extent.bounds().max), 0);
}

}  // namespace netrun::ir
