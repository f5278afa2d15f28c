// Indices are first cut into digits, until no subscript divides. Each subscript is then a number with some of
// those digits, which division recovers.

#include "ir/inverse.h"

#include <algorithm>

namespace netrun::ir {
namespace {

/// Of `digit` plus `shift`.
struct Division {
  Symbol digit;
  std::int64_t shift = 0;
  std::int64_t divisor = 1;
};

std::optional<Division> find_division(const Shape& subscripts, const std::vector<Symbol>& digits) {
  for (const Extent& subscript : subscripts) {
    for (const Term& term : subscript.terms()) {
      const Factor& factor = term.factors[0];
      if (factor.kind != Factor::Kind::floor_div && factor.kind != Factor::Kind::floor_mod) continue;
      const std::int64_t divisor = factor.right.constant().value_or(0);
      const std::int64_t shift = factor.left.offset();
      const auto digit =
          std::ranges::find_if(digits, [&](const Symbol& one) { return factor.left - shift == one; });
      if (digit != digits.end() && divisor > 1 && shift >= 0) return Division{*digit, shift, divisor};
      if (auto inner = find_division({factor.left}, digits)) return inner;
    }
  }
  return std::nullopt;
}

class Inverter {
 public:
  Inverter(const std::vector<Symbol>& indices, Shape subscripts)
      : digits_(indices),
        subscripts_(std::move(subscripts)),
        inverse_{.place = {indices.begin(), indices.end()}} {}

  std::optional<Inverse> at(const Shape& element) && {
    for (int cuts = 0; cuts < most_cuts; ++cuts) {
      if (const auto division = find_division(subscripts_, digits_)) cut(*division);
    }
    for (std::size_t axis = 0; axis < element.size(); ++axis) {
      if (!recover_digits(subscripts_[axis], element[axis])) return std::nullopt;
    }
    for (const Symbol& digit : digits_) {
      if (values_.emplace(digit, 0).second && digit.extent() != 1) return std::nullopt;
    }
    Inverse inverse{substitute(inverse_.place, values_), inverse_.margins};
    for (const auto& [value, extent] : bounded_) {
      const Extent known = value.substitute(values_);
      inverse.margins.insert(inverse.margins.end(), {known, extent - 1 - known});
    }
    return inverse;
  }

 private:
  static constexpr int most_cuts = 8;

  void cut(const Division& division) {
    const auto& [digit, shift, divisor] = division;
    const Symbol quotient = Symbol::index("quotient", ceil_div(digit.extent() + shift, divisor));
    const Symbol remainder = Symbol::index("remainder", divisor);
    const Substitution whole{{digit, Extent(quotient) * divisor + remainder - shift}};
    subscripts_ = substitute(subscripts_, whole);
    inverse_.place = substitute(inverse_.place, whole);
    bounded_.emplace_back(digit, digit.extent());
    for (auto& [value, extent] : bounded_) value = value.substitute(whole);
    std::erase(digits_, digit);
    digits_.insert(digits_.end(), {quotient, remainder});
  }

  bool recover_digits(const Extent& subscript, const Extent& value) {
    std::vector<Term> terms(subscript.terms().begin(), subscript.terms().end());
    std::ranges::sort(terms, std::greater(), &Term::coefficient);
    Extent lower = subscript - subscript.offset();
    Extent rest = value - subscript.offset();
    inverse_.margins.push_back(rest);
    for (const auto& [factors, weight] : terms) {
      const std::optional<Symbol>& digit = factors[0].symbol;
      if (factors.size() > 1 || !digit || std::ranges::count(digits_, *digit) == 0) return false;
      lower = lower - Extent(*digit) * weight;
      if (weight <= 0 || lower.bounds().max >= weight ||
          !values_.emplace(*digit, floor_div(rest, weight)).second)
        return false;
      inverse_.margins.push_back(digit->extent() - 1 - floor_div(rest, weight));
      rest = floor_mod(rest, weight);
    }
    inverse_.margins.push_back(-rest);
    return true;
  }

  std::vector<Symbol> digits_;
  Shape subscripts_;
  /// Its place is in terms of the digits.
  Inverse inverse_;
  /// What each digit that was cut has become, and its extent.
  std::vector<std::pair<Extent, Extent>> bounded_;
  Substitution values_;
};

}  // namespace

std::optional<Inverse> invert(const std::vector<Symbol>& indices, const Shape& subscripts, const Shape& at) {
  return Inverter(indices, subscripts).at(at);
}

}  // namespace netrun::ir
