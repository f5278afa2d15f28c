#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/evaluator/multiply.h"
#include "ir/evaluator/program.h"

namespace netrun::ir::evaluator {

/// A sum of products, such as a convolution, done as a matrix product. Each factor may be any expression:
/// it is first written out as a matrix over the indices that it uses.
class Product {
 public:
  /// Nothing unless `sum` is such a sum in f32, or of bytes in i32, has no checks, and reuses each factor
  /// enough to gain by it.
  static std::optional<Product> match(const Expr& sum, const std::vector<Symbol>& indices,
                                      const std::vector<Value>& inputs);

  /// The axes of the result.
  const std::vector<Symbol>& indices() const { return indices_; }

  /// f32 or i32.
  Type type() const { return type_; }

  Tensor run(std::span<const void* const> inputs) const;
  double cycles() const;

 private:
  struct Roles;
  Product(const Roles& roles, const std::vector<Value>& inputs);

  Type type_;
  std::vector<Symbol> indices_;
  /// The extents of the leading indices, whose values are taken one at a time to keep the matrices small.
  Shape slices_;
  MatrixSizes sizes_;
  Program write_a_;
  Program write_b_;
};

}  // namespace netrun::ir::evaluator
