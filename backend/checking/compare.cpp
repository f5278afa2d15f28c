#include "backend/checking/compare.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <vector>

#include "ir/calls.h"
#include "ir/control.h"
#include "ir/elements.h"
#include "ir/parallel.h"

namespace netrun::backend {
namespace {

constexpr std::int64_t piece_size = 1 << 13;

/// What one piece of the tensors contributes. The squares of large f64s need the wider exponent.
struct Tally {
  long double squared_errors = 0;
  long double squared_references = 0;
  std::int64_t finite = 0;
  std::int64_t mismatches = 0;
  std::int64_t near_misses = 0;
  std::int64_t first_mismatch = 0;
  double largest = 0;
  std::int64_t largest_position = 0;
};

template <class T>
std::vector<T> elements_as(Type type, const Tensor& tensor, std::int64_t begin, std::int64_t end) {
  std::vector<T> elements(end - begin);
  const std::byte* first = tensor.data() + (begin * size_of(tensor.type()));
  ir::cast_elements(tensor.type(), first, type, elements.data(), end - begin);
  return elements;
}

/// Calls `function(its piece's tally, position, actual, expected)` for each element, as a `T` of `type`.
template <class T, class Function>
void tally_pairs(Type type, const Tensor& actual, const Tensor& expected, std::vector<Tally>& tallies,
                 Function function) {
  ir::parallel_for(actual.size(), piece_size, [&](std::int64_t begin, std::int64_t end) {
    const std::vector<T> a = elements_as<T>(type, actual, begin, end);
    const std::vector<T> b = elements_as<T>(type, expected, begin, end);
    Tally tally = tallies[begin / piece_size];
    for (std::int64_t i = 0; i < end - begin; ++i) function(tally, begin + i, a[i], b[i]);
    tallies[begin / piece_size] = tally;
  });
}

void count_mismatch(Tally& tally, std::int64_t position) {
  if (tally.mismatches++ == 0) tally.first_mismatch = position;
}

Tally total_of(const std::vector<Tally>& tallies) {
  Tally total;
  for (const Tally& tally : tallies) {
    total.squared_errors += tally.squared_errors;
    total.squared_references += tally.squared_references;
    total.finite += tally.finite;
    if (total.mismatches == 0) total.first_mismatch = tally.first_mismatch;
    total.mismatches += tally.mismatches;
    total.near_misses += tally.near_misses;
    if (tally.largest > total.largest) {
      total.largest = tally.largest;
      total.largest_position = tally.largest_position;
    }
  }
  return total;
}

void tally_floats(const Tensor& actual, const Tensor& expected, std::vector<Tally>& tallies) {
  tally_pairs<double>(Type::f64, actual, expected, tallies,
                      [](Tally& tally, std::int64_t at, double a, double b) {
                        if (std::isfinite(a) && std::isfinite(b)) {
                          const long double reference = b;
                          tally.squared_errors += (a - reference) * (a - reference);
                          tally.squared_references += reference * reference;
                          ++tally.finite;
                        } else if (a != b && !(std::isnan(a) && std::isnan(b))) {
                          count_mismatch(tally, at);
                        }
                      });
  const Tally total = total_of(tallies);
  if (total.squared_errors == 0) return;
  const auto typical = static_cast<double>(std::sqrt(total.squared_references / total.finite));
  tally_pairs<double>(Type::f64, actual, expected, tallies,
                      [=](Tally& tally, std::int64_t at, double a, double b) {
                        const double error = std::abs(a - b) / (std::abs(b) + typical);
                        if (error > tally.largest && std::isfinite(a) && std::isfinite(b)) {
                          tally.largest = error;
                          tally.largest_position = at;
                        }
                      });
}

void tally_integers(const Tensor& actual, const Tensor& expected, std::vector<Tally>& tallies) {
  tally_pairs<std::int64_t>(Type::i64, actual, expected, tallies,
                            [](Tally& tally, std::int64_t at, std::int64_t a, std::int64_t b) {
                              if (a == b) return;
                              count_mismatch(tally, at);
                              if (std::max(a, b) - 1 == std::min(a, b)) ++tally.near_misses;
                            });
}

double element_at(const Tensor& tensor, std::int64_t position) {
  return elements_as<double>(Type::f64, tensor, position, position + 1).front();
}

bool has_too_many_mismatches(const Difference& difference, const Tolerance& tolerance) {
  return difference.mismatches - std::min(difference.near_misses, tolerance.near_misses) >
         tolerance.mismatches;
}

}  // namespace

Difference compare(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape()) throw std::logic_error("comparing tensors of different shapes");
  if (actual.size() == 0) return {};
  std::vector<Tally> tallies((actual.size() + piece_size - 1) / piece_size);
  if (is_float(actual.type()) || is_float(expected.type())) {
    tally_floats(actual, expected, tallies);
  } else {
    tally_integers(actual, expected, tallies);
  }
  const Tally total = total_of(tallies);
  const std::int64_t position = total.mismatches > 0 ? total.first_mismatch : total.largest_position;
  const long double ratio = total.squared_errors == 0 ? 0 : total.squared_errors / total.squared_references;
  return {.relative_norm = static_cast<double>(std::sqrt(ratio)),
          .largest = total.largest,
          .mismatches = total.mismatches,
          .near_misses = total.near_misses,
          .position = position,
          .actual = element_at(actual, position),
          .expected = element_at(expected, position)};
}

bool within(const Difference& difference, const Tolerance& tolerance) {
  return difference.relative_norm <= tolerance.relative_norm && difference.largest <= tolerance.largest &&
         !has_too_many_mismatches(difference, tolerance);
}

double unit_roundoff(Type type) {
  switch (type) {
    case Type::f64:
      return 0x1p-53;
    case Type::f32:
      return 0x1p-24;
    case Type::f16:
      return 0x1p-11;
    case Type::bf16:
      return 0x1p-8;
    case Type::fp8:
      return 0x1p-4;
    default:
      return 0;
  }
}

Tolerance tolerance_for(Type type) {
  // Narrow floats are summed in f32, so their error is a few roundings: a product, a bias, the result.
  double roundings = 4;
  // Only a cast or a store rounds to fp8.
  if (type == Type::fp8) roundings = 1;
  // The wide types hold their own sums, whose error grows as the root of the number of terms. This allows
  // for a quarter of a million, and is still a tenth of what TF32 in place of f32 would cost.
  if (compute_type(type) == type) roundings = 512;
  // Among millions of errors, some lie five deviations out, and some in channels larger than the rest.
  constexpr double outlier = 8;
  const double norm = roundings * unit_roundoff(type);
  return {.relative_norm = norm, .largest = outlier * norm};
}

Type coarsest_rounding(const ir::Graph& graph) {
  Type coarsest = Type::f64;
  const auto note = [&](Type type) {
    if (unit_roundoff(type) > unit_roundoff(coarsest)) coarsest = type;
  };
  for (const ir::Node& node : graph.nodes) {
    if (node.as<ir::Constant>() != nullptr) continue;
    for (const ir::ValueId output : node.outputs) note(graph.values[output].type);
    if (node.as<ir::Formula>() == nullptr) {
      for (const auto& inner : ir::graphs_in(node)) note(coarsest_rounding(*inner));
      // Hopper's tensor cores keep some 14 bits of a sum of fp8 products.
      const bool multiplies_fp8 = (ir::as_matmul(graph, node) || ir::as_conv(graph, node)) &&
                                  graph.values[node.inputs[0]].type == Type::fp8;
      if (node.allows_tf32 || multiplies_fp8) note(Type::f16);
      continue;
    }
    ir::visit(node.as<ir::Formula>()->body, [&](const ir::Expr& expr) {
      note(expr->op == ir::Op::cast ? expr->type : compute_type(expr->type));
      if (expr->op == ir::Op::reduce_sum && node.allows_tf32) note(Type::f16);
    });
  }
  return coarsest;
}

std::string describe(const Difference& difference, const Tolerance& tolerance) {
  std::string measure =
      fmt::format("relative error {:.3g} (limit {:.3g})", difference.relative_norm, tolerance.relative_norm);
  if (has_too_many_mismatches(difference, tolerance)) {
    measure = fmt::format("{} {} not match", difference.mismatches,
                          difference.mismatches == 1 ? "element does" : "elements do");
  } else if (difference.relative_norm <= tolerance.relative_norm && difference.largest > tolerance.largest) {
    measure = fmt::format("largest error {:.3g} (limit {:.3g})", difference.largest, tolerance.largest);
  }
  return fmt::format("{}; element {} is {:.9g}, not {:.9g}", measure, difference.position, difference.actual,
                     difference.expected);
}

}  // namespace netrun::backend
