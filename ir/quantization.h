#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

// The graph has no node for quantization. Quantizing and dequantizing are formulas of a known form, and an
// 8-bit product is a "conv" or "matmul" of i8 with i32 sums, or of fp8 with f32 sums.

namespace netrun::ir {

/// i8 or fp8: the types that products multiply in.
inline bool is_eight_bit(Type type) { return type == Type::i8 || type == Type::fp8; }

/// The result of a product of these operands.
Type sum_type(Type operands);

/// Whether `node` is a "conv" or a "matmul".
bool is_product(const Node& node);
bool is_eight_bit_product(const Graph& graph, const Node& node);

/// What `precision int8` or `fp8` leaves on a product of floats, among the attributes of its call.
struct Permit {
  Type type = Type::i8;
  /// From `@precision`: it runs in 8 bits even where that is slower.
  bool is_required = false;

  auto operator<=>(const Permit&) const = default;
};

std::optional<Permit> permit_of(const Node& node);
void set_permit(Call& call, const std::optional<Permit>& permit);

/// The positions of the products that have a permit and could use it, given a range for their input.
std::vector<int> quantizable_products(const Graph& graph);

/// The real value of the code 1, for a tensor of this range.
double scale_for(const Range& range, Type type);

/// (codes - zero) * scale, in f32 or i32. A part that is null changes nothing.
struct Dequantization {
  /// Of type i8, u8 or fp8.
  Expr codes;
  Expr zero;
  Expr scale;

  Expr expression(Type type) const;
};

/// round(value / scale) + zero, saturated to i8 or u8; or value / scale rounded to fp8.
struct Quantization {
  Expr value;
  Type type = Type::i8;
  /// Dividing settles ties exactly as stated. Otherwise `number` is the scale's reciprocal, and multiplies.
  bool divides = true;
  double number = 1;
  double zero = 0;

  double factor() const { return divides ? 1 / number : number; }
  Expr expression() const;
};

/// Rounds an f32 to the nearest value of i8, u8 or fp8, with ties to even, and saturates.
Expr nearest_code(const Expr& scaled, Type type);

std::optional<Dequantization> as_dequantization(const Expr& expr);
/// Only with a literal scale and zero point.
std::optional<Quantization> as_quantization(const Expr& expr);

/// Looks through conversions among f32, f16 and bf16, which need not round.
Expr skip_float_conversions(Expr expr);

}  // namespace netrun::ir
