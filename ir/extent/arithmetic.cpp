#include <fmt/format.h>
#include <netrun/error.h>

#include <algorithm>
#include <atomic>
#include <iterator>
#include <stdexcept>

#include "ir/extent.h"
#include "ir/extent/builder.h"

namespace netrun::ir {
namespace {

[[noreturn]] void overflow() { throw Error("an extent or index does not fit in 64 bits"); }

std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) overflow();
  return sum;
}

std::int64_t checked_multiply(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) overflow();
  return product;
}

std::uint64_t next_serial() {
  static std::atomic<std::uint64_t> count;
  return count++;
}

template <class Visitor>
void for_each_symbol(const Extent& extent, const Visitor& visitor) {
  for (const Term& term : extent.terms()) {
    for (const Factor& factor : term.factors) {
      if (factor.symbol) visitor(*factor.symbol);
      for_each_symbol(factor.left, visitor);
      for_each_symbol(factor.right, visitor);
    }
  }
}

Extent value_of(const Factor& factor, const Substitution& values) {
  if (!factor.symbol)
    return apply(factor.kind, factor.left.substitute(values), factor.right.substitute(values));
  const auto found = values.find(*factor.symbol);
  return found == values.end() ? Extent(*factor.symbol) : found->second;
}

std::string operand_text(const Extent& extent) {
  const auto terms = extent.terms();
  const bool simple = terms.empty() || (terms.size() == 1 && terms[0].factors[0].symbol &&
                                        extent == ExtentBuilder::of(terms[0].factors[0]));
  return simple ? to_string(extent) : fmt::format("({})", to_string(extent));
}

std::string factor_text(const Factor& factor, bool alone) {
  if (factor.symbol) return factor.symbol->name();
  if (factor.kind == Factor::Kind::minimum || factor.kind == Factor::Kind::maximum) {
    return fmt::format("{}({}, {})", factor.kind == Factor::Kind::minimum ? "minimum" : "maximum",
                       to_string(factor.left), to_string(factor.right));
  }
  const std::string text =
      fmt::format("{} {} {}", operand_text(factor.left), factor.kind == Factor::Kind::floor_div ? "//" : "%",
                  operand_text(factor.right));
  return alone ? text : fmt::format("({})", text);
}

/// Appends a term with its sign. The offset is a term with no factors.
void append_term(std::string& text, const Term& term) {
  const bool negative = term.coefficient < 0;
  const bool leading_minus = text.empty() && negative;
  if (!text.empty()) text += negative ? " - " : " + ";
  if (leading_minus) text += '-';
  const std::string magnitude = std::to_string(term.coefficient).substr(negative ? 1 : 0);
  const bool scaled = magnitude != "1" || term.factors.empty();
  if (scaled) text += magnitude;
  for (std::size_t i = 0; i < term.factors.size(); ++i) {
    if (scaled || i > 0) text += " * ";
    text += factor_text(term.factors[i], !scaled && !leading_minus && term.factors.size() == 1);
  }
}

}  // namespace

struct Symbol::Data {
  std::uint64_t serial = 0;
  std::string name;
  Interval range;
  std::optional<Extent> extent;
  std::int64_t typical = 0;
};

Symbol::Symbol(std::shared_ptr<const Data> data) : data_(std::move(data)) {}

Symbol Symbol::dimension(std::string name, Interval range, std::optional<std::int64_t> typical) {
  return Symbol(std::make_shared<const Data>(
      Data{next_serial(), std::move(name), range, std::nullopt, typical.value_or(range.min)}));
}

Symbol Symbol::index(std::string name, const Extent& extent) {
  const Interval range{0, std::max<std::int64_t>(extent.bounds().max, 1) - 1};
  return Symbol(std::make_shared<const Data>(Data{next_serial(), std::move(name), range, extent}));
}

const std::string& Symbol::name() const { return data_->name; }
bool Symbol::is_index() const { return data_->extent.has_value(); }
Interval Symbol::range() const { return data_->range; }
std::int64_t Symbol::typical() const { return data_->typical; }

const Extent& Symbol::extent() const {
  const std::optional<Extent>& extent = data_->extent;
  if (!extent) throw std::logic_error(fmt::format("the dimension '{}' is not an index", name()));
  return *extent;
}

bool Symbol::operator==(const Symbol& other) const { return data_ == other.data_; }
std::strong_ordering Symbol::operator<=>(const Symbol& other) const {
  return data_->serial <=> other.data_->serial;
}

Extent ExtentBuilder::make(std::int64_t offset, std::vector<Term> terms) {
  std::sort(terms.begin(), terms.end());
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      offset = checked_add(offset, term.coefficient);
    } else if (!merged.empty() && merged.back().factors == term.factors) {
      merged.back().coefficient = checked_add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  Extent result(offset);
  if (!merged.empty()) result.terms_ = std::make_shared<const std::vector<Term>>(std::move(merged));
  return result;
}

Extent ExtentBuilder::add(const Extent& a, const Extent& b) {
  if (!a.terms_ || !b.terms_) {
    Extent result = a.terms_ ? a : b;
    result.offset_ = checked_add(a.offset_, b.offset_);
    return result;
  }
  std::vector<Term> terms = *a.terms_;
  terms.insert(terms.end(), b.terms_->begin(), b.terms_->end());
  return make(checked_add(a.offset_, b.offset_), std::move(terms));
}

Extent ExtentBuilder::multiply(const Extent& a, const Extent& b) {
  if (a == 1) return b;
  if (b == 1) return a;
  std::vector<Term> terms;
  const auto add_scaled = [&](const Extent& extent, std::int64_t scale) {
    if (scale == 0) return;
    for (const Term& term : extent.terms())
      terms.push_back({term.factors, checked_multiply(term.coefficient, scale)});
  };
  add_scaled(a, b.offset_);
  add_scaled(b, a.offset_);
  for (const Term& left : a.terms()) {
    for (const Term& right : b.terms()) {
      Term product{.coefficient = checked_multiply(left.coefficient, right.coefficient)};
      std::merge(left.factors.begin(), left.factors.end(), right.factors.begin(), right.factors.end(),
                 std::back_inserter(product.factors));
      terms.push_back(std::move(product));
    }
  }
  return make(checked_multiply(a.offset_, b.offset_), std::move(terms));
}

Extent::Extent(std::int64_t value) : offset_(value) {}

Extent::Extent(const Symbol& symbol) {
  if (!symbol.is_index() || symbol.range().max > 0) *this = ExtentBuilder::of(Factor{.symbol = symbol});
}

std::size_t Extent::parts() const {
  std::size_t count = 0;
  for (const Term& term : terms()) {
    for (const Factor& factor : term.factors) count += 1 + factor.left.parts() + factor.right.parts();
  }
  return count;
}

std::optional<std::int64_t> Extent::constant() const {
  if (terms_) return std::nullopt;
  return offset_;
}

std::int64_t Extent::value() const {
  if (terms_) throw NotConstant(fmt::format("the extent {} is not constant", to_string(*this)));
  return offset_;
}

std::int64_t Extent::offset() const { return offset_; }
std::span<const Term> Extent::terms() const { return terms_ ? std::span(*terms_) : std::span<const Term>(); }

bool Extent::uses(const Symbol& symbol) const {
  bool found = false;
  for_each_symbol(*this, [&](const Symbol& used) { found = found || used == symbol; });
  return found;
}

std::set<Symbol> Extent::symbols() const {
  std::set<Symbol> found;
  for_each_symbol(*this, [&](const Symbol& used) { found.insert(used); });
  return found;
}

bool Extent::divisible_by(std::int64_t divisor) const { return floor_mod(*this, divisor) == 0; }

Extent Extent::substitute(const Substitution& values) const {
  bool changes = false;
  for_each_symbol(*this, [&](const Symbol& used) { changes = changes || values.contains(used); });
  if (!changes) return *this;
  Extent sum = offset_;
  for (const Term& term : terms()) {
    Extent product = term.coefficient;
    for (const Factor& factor : term.factors)
      product = ExtentBuilder::multiply(product, value_of(factor, values));
    sum = ExtentBuilder::add(sum, product);
  }
  return join_divisions(sum);
}

bool Extent::operator==(const Extent& other) const {
  return offset_ == other.offset_ && (*this <=> other) == 0;
}

std::strong_ordering Extent::operator<=>(const Extent& other) const {
  if (terms_ != other.terms_) {
    const auto ours = terms();
    const auto theirs = other.terms();
    const auto order =
        std::lexicographical_compare_three_way(ours.begin(), ours.end(), theirs.begin(), theirs.end());
    if (order != 0) return order;
  }
  return offset_ <=> other.offset_;
}

Extent operator+(const Extent& a, const Extent& b) {
  const Extent sum = ExtentBuilder::add(a, b);
  return a.constant() || b.constant() ? sum : join_divisions(sum);
}

Extent operator-(const Extent& a, const Extent& b) { return a + -b; }
Extent operator-(const Extent& a) { return a * -1; }
Extent operator*(const Extent& a, const Extent& b) { return ExtentBuilder::multiply(a, b); }

Extent apply(Factor::Kind kind, const Extent& left, const Extent& right) {
  switch (kind) {
    case Factor::Kind::floor_div:
      return floor_div(left, right);
    case Factor::Kind::floor_mod:
      return floor_mod(left, right);
    case Factor::Kind::minimum:
      return minimum(left, right);
    case Factor::Kind::maximum:
      return maximum(left, right);
    case Factor::Kind::symbol:
      break;
  }
  throw std::logic_error("a symbol is not an operation");
}

std::string to_string(const Extent& extent) {
  std::vector<Term> terms(extent.terms().begin(), extent.terms().end());
  if (extent.offset() != 0 || terms.empty()) terms.push_back({.coefficient = extent.offset()});
  // People write `n - i` rather than `-i + n`.
  std::stable_partition(terms.begin(), terms.end(), [](const Term& term) { return term.coefficient > 0; });
  std::string text;
  for (const Term& term : terms) append_term(text, term);
  return text;
}

}  // namespace netrun::ir
