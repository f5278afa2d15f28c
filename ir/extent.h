#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace netrun::ir {

class Extent;

/// Both ends included.
struct Interval {
  std::int64_t min = 0;
  std::int64_t max = 0;
};

/// The values of dimensions, by name.
using Dims = std::map<std::string, std::int64_t>;

/// Code that needs a constant met a symbol. In a general plan, that only rules the code out.
class NotConstant : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

/// An integer unknown: a named dimension or a formula's index. Each call to a factory makes a distinct
/// symbol whatever its name, and symbols order by creation.
class Symbol {
 public:
  /// `typical` is the least value unless it is given.
  static Symbol dimension(std::string name, Interval range, std::optional<std::int64_t> typical = {});
  /// Runs over [0, extent).
  static Symbol index(std::string name, const Extent& extent);

  const std::string& name() const;
  bool is_index() const;
  Interval range() const;
  /// 0 for an index.
  std::int64_t typical() const;
  /// Of an index.
  const Extent& extent() const;

  bool operator==(const Symbol& other) const;
  std::strong_ordering operator<=>(const Symbol& other) const;

 private:
  struct Data;
  explicit Symbol(std::shared_ptr<const Data> data);
  std::shared_ptr<const Data> data_;
};

struct Term;
using Substitution = std::map<Symbol, Extent>;

/// An integer expression in symbols, for extents and subscripts alike. It is kept as a canonical sum of
/// products, simplified by exact division and the symbols' ranges, so `==` means "provably equal".
class Extent {
 public:
  Extent(std::int64_t value = 0);  // NOLINT(google-explicit-constructor)
  Extent(const Symbol& symbol);    // NOLINT(google-explicit-constructor)

  std::optional<std::int64_t> constant() const;
  /// The value of an extent that is known to be constant. Otherwise it throws `NotConstant`.
  std::int64_t value() const;
  /// Its value at these dimensions, where a division by zero gives 0. It uses no other symbol.
  std::int64_t at(const Dims& dims) const;
  /// Its value at the size that a general plan is made for. That may guide a choice, but proves nothing.
  std::int64_t typical() const;
  /// Holds every value that it can take; saturates rather than overflows.
  Interval bounds() const;

  /// The expression is `offset()` plus the sum of `terms()`.
  std::int64_t offset() const;
  std::span<const Term> terms() const;

  /// How many symbols and operations it is written with.
  std::size_t parts() const;
  bool uses(const Symbol& symbol) const;
  bool uses_dimensions() const;
  bool uses_indices() const;
  /// Those that it uses, without the ones in their own extents.
  std::set<Symbol> symbols() const;
  bool divisible_by(std::int64_t divisor) const;
  /// Replaces all the given symbols at once, and simplifies again.
  Extent substitute(const Substitution& values) const;

  bool operator==(const Extent& other) const;
  std::strong_ordering operator<=>(const Extent& other) const;

 private:
  friend struct ExtentBuilder;
  std::int64_t offset_ = 0;
  std::shared_ptr<const std::vector<Term>> terms_;
};

/// What a product is made of: a symbol, or an operation that does not expand into a sum.
struct Factor {
  enum class Kind : std::uint8_t { symbol, floor_div, floor_mod, minimum, maximum };

  Kind kind = Kind::symbol;
  std::optional<Symbol> symbol;
  Extent left;
  Extent right;

  auto operator<=>(const Factor&) const = default;
};

struct Term {
  std::vector<Factor> factors;
  std::int64_t coefficient = 1;

  auto operator<=>(const Term&) const = default;
};

// Arithmetic that overflows 64 bits throws an `Error`.

Extent operator+(const Extent& a, const Extent& b);
Extent operator-(const Extent& a, const Extent& b);
Extent operator-(const Extent& a);
Extent operator*(const Extent& a, const Extent& b);
/// As Python's `//` and `%`. A constant divisor of 0 is an `Error`; a symbolic one is taken not to be 0.
Extent floor_div(const Extent& a, const Extent& b);
Extent floor_mod(const Extent& a, const Extent& b);
Extent ceil_div(const Extent& a, const Extent& b);
Extent minimum(const Extent& a, const Extent& b);
Extent maximum(const Extent& a, const Extent& b);

/// The operation that a factor of this kind, which is not `symbol`, stands for.
Extent apply(Factor::Kind kind, const Extent& left, const Extent& right);

/// Whether `extent` is at least 0 wherever each of `facts` is.
bool provably_nonnegative(const Extent& extent, std::span<const Extent> facts = {});
/// Also knows that an index is below its own extent when that is symbolic.
bool provably_less(const Extent& a, const Extent& b);

/// An extent that uses none of `symbols`, and that `extent` does not exceed whatever their values are.
Extent upper_bound(const Extent& extent, const std::set<Symbol>& symbols);
/// False if they differ by a constant. An equality that cannot be proved is checked when shapes are set.
bool may_equal(const Extent& a, const Extent& b);

/// In script syntax.
std::string to_string(const Extent& extent);

using Shape = std::vector<Extent>;

Extent volume(const Shape& shape);
Shape to_shape(std::span<const std::int64_t> extents);
Shape substitute(const Shape& shape, const Substitution& values);
bool may_equal(std::span<const Extent> a, std::span<const Extent> b);
bool uses_any(const Shape& shape, const std::set<Symbol>& symbols);
/// Fresh indices for a formula of this shape.
std::vector<Symbol> make_indices(const Shape& shape);
/// The extents that `indices` run over.
Shape shape_of(std::span<const Symbol> indices);
/// The values of extents that are known to be constant.
std::vector<std::int64_t> values(const Shape& shape);
std::vector<std::int64_t> values(const Shape& shape, const Dims& dims);
/// As `[batch, 3, 224]`.
std::string to_string(const Shape& shape);

/// The row-major position of `subscripts` in `shape`, and its inverse.
Extent ravel(std::span<const Extent> subscripts, const Shape& shape);
std::vector<Extent> unravel(const Extent& position, const Shape& shape);

}  // namespace netrun::ir
