#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

// Reads open expressions as if the formulas that they read were written in place, so that a pattern is found
// however a script has cut it into statements.

namespace netrun::ir {

/// A number times some powers.
struct Monomial {
  struct Power {
    /// Opened.
    Expr base;
    /// The same with nothing but views opened, as it can be read from memory.
    Expr stored;
    double exponent = 1;
  };

  double scale = 1;
  /// Repeated factors are joined, but not roots, and none cancels another.
  std::vector<Power> powers;
};

class Expansion {
 public:
  /// `graph` must outlive it. Nodes may be appended meanwhile, but those are not looked into.
  explicit Expansion(const Graph& graph);

  /// The node that defines a value, or null.
  const Node* producer(ValueId value) const;
  bool is_constant(const Expr& expr) const;

  /// Past conversions that need not round and reads of formulas, to the first real operation or stored
  /// tensor.
  Expr opened(Expr expr) const;
  /// The same, but it stops at the read of a formula that computes something.
  Expr stored(Expr expr) const;
  /// With every formula that has no reduction written in place. Null if that makes it too large.
  Expr whole(const Expr& expr) const;

  /// Its value, if that is plain at build time.
  std::optional<double> number(const Expr& expr) const;
  Monomial monomial(const Expr& expr) const;

 private:
  /// Null unless `expr` reads a formula at static subscripts.
  Expr definition(const Expr& expr) const;
  void collect(const Expr& expr, double exponent, int depth, Monomial& product) const;
  /// Collects the factors of an opened product, quotient or power. False for anything else.
  bool take_apart(const ExprNode& part, double exponent, int depth, Monomial& product) const;
  /// The value of an opened number, perhaps in another type.
  std::optional<double> plain_number(const Expr& part) const;

  const Graph& graph_;
  Uses uses_;
  std::vector<bool> constant_;
};

}  // namespace netrun::ir
