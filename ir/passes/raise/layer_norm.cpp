// Finds (x - mean(x)) / sqrt(mean((x - mean(x)) ** 2) + eps) [* gain] [+ bias], in any order of factors.

#include <algorithm>
#include <cmath>

#include "ir/analysis.h"
#include "ir/passes/arithmetic.h"
#include "ir/passes/constants.h"
#include "ir/passes/editing.h"
#include "ir/passes/raise/parts.h"

namespace netrun::ir {
namespace {

class NormFinder {
 public:
  NormFinder(const Graph& graph, const Expansion& expansion, const Formula& formula)
      : graph_(graph), expansion_(expansion), formula_(formula), column_(formula.indices.back()) {}

  std::optional<NormParts> find() const {
    const Expr body =
        expansion_.opened(formula_.body->op == Op::cast ? formula_.body->arguments[0] : formula_.body);
    if (body->op != Op::add) return find_scaled(body, nullptr);
    const std::size_t bias = is_by_column(body->arguments[0]) ? 0 : 1;
    return is_by_column(body->arguments[bias]) ? find_scaled(body->arguments[1 - bias], body->arguments[bias])
                                               : std::nullopt;
  }

 private:
  bool is_by_column(const Expr& expr) const {
    const auto is_other = [&](const Symbol& symbol) {
      return symbol != column_ && symbol.is_index() && symbol.extent() != 1;
    };
    return expansion_.is_constant(expr) && std::ranges::none_of(free_symbols(expr), is_other);
  }

  /// If `expr` is a mean along the row, its term at this column.
  Expr averaged(const Expr& expr) const {
    const Monomial mean = expansion_.monomial(expr);
    if (mean.powers.size() != 1 || mean.powers[0].exponent != 1) return nullptr;
    const Expr& sum = mean.powers[0].base;
    const double width = static_cast<double>(column_.extent().constant().value_or(0));
    if (sum->op != Op::reduce_sum || shape_of(sum->indices) != Shape{column_.extent()} ||
        std::abs(mean.scale * width - 1) > 1e-6 || free_symbols(sum).contains(column_))
      return nullptr;
    return substitute(sum->arguments[0], {{sum->indices[0], column_}});
  }

  /// The x of an opened x - mean(x).
  Expr centred(const Expr& difference) const {
    if (difference->op != Op::subtract) return nullptr;
    const Expr x = expansion_.stored(difference->arguments[0]);
    const Expr term = averaged(difference->arguments[1]);
    return term && same(expansion_.stored(term), x) ? x : nullptr;
  }

  bool is_variance_of(const Expr& expr, const Expr& x) const {
    const Expr term = averaged(expr);
    if (!term) return false;
    const Monomial square = expansion_.monomial(term);
    if (square.scale != 1 || square.powers.size() != 1 || square.powers[0].exponent != 2) return false;
    const Expr own = centred(square.powers[0].base);
    return own && same(own, x);
  }

  /// The eps of an opened variance(x) + eps.
  std::optional<double> epsilon_of(const Expr& sum, const Expr& x) const {
    for (std::size_t side = 0; sum->op == Op::add && side < 2; ++side) {
      const std::optional<double> epsilon = expansion_.number(sum->arguments[side]);
      if (epsilon && is_variance_of(sum->arguments[1 - side], x)) return epsilon;
    }
    return std::nullopt;
  }

  std::optional<NormParts> find_scaled(const Expr& expr, const Expr& bias) const {
    const Monomial product = expansion_.monomial(expr);
    Expr x;
    Expr spread;
    const Type wide = compute_type(expr->type);
    Expr gain = product.scale == 1 ? nullptr : literal(product.scale, wide);
    for (const auto& [base, stored, exponent] : product.powers) {
      if (exponent == 1 && is_by_column(stored)) {
        accumulate(gain, convert(stored, wide), Op::multiply);
      } else if (exponent == -0.5 && !spread) {
        spread = base;
      } else {
        x = exponent == 1 && !x ? centred(base) : nullptr;
        if (!x) return std::nullopt;
      }
    }
    const std::optional<double> epsilon = x && spread ? epsilon_of(spread, x) : std::nullopt;
    if (!epsilon) return std::nullopt;
    const bool is_narrow = wide == Type::f32 && size_of(x->type) == 2 && x->type == formula_.body->type &&
                           fit(by_column(gain, x->type), by_column(bias, x->type));
    const Type type = is_narrow ? x->type : wide;
    return NormParts{formula_over(formula_.indices, convert(x, type)), by_column(gain, type),
                     by_column(bias, type), *epsilon};
  }

  /// Whether both are safe to store in their type. A bias that underflows costs no more than the result's
  /// own rounding does.
  bool fit(const std::optional<Formula>& gain, const std::optional<Formula>& bias) const {
    const auto is_in_doubt = [](const std::optional<Formula>& part) {
      return part && part->body->op != Op::read;
    };
    if (!is_in_doubt(gain) && !is_in_doubt(bias)) return true;
    const std::vector<bool> constant = constant_values(graph_);
    if (is_in_doubt(bias) &&
        (!is_safe_constant(graph_, constant, bias->body) ||
         !unbounded_factors(graph_, {{0, to_f32(cast(bias->body, bias->body->type))}}).empty()))
      return false;
    if (!is_in_doubt(gain)) return true;
    if (!is_safe_constant(graph_, constant, gain->body)) return false;
    Graph graph = graph_;
    const ValueId row =
        add_formula(graph, formula_over({Symbol::index("row", 1), gain->indices[0]}, gain->body));
    return spoilt_kernels(std::move(graph), {{0, row}}).empty();
  }

  std::optional<Formula> by_column(const Expr& expr, Type type) const {
    if (!expr) return std::nullopt;
    const Symbol column = Symbol::index("column", column_.extent());
    Shape first_row(formula_.indices.size(), 0);
    first_row.back() = column;
    return Formula{{column}, convert(element_at({formula_.indices, expr}, first_row), type)};
  }

  const Graph& graph_;
  const Expansion& expansion_;
  const Formula& formula_;
  Symbol column_;
};

}  // namespace

std::optional<NormParts> find_layer_norm(const Graph& graph, const Expansion& expansion,
                                         const Formula& formula) {
  if (formula.indices.empty() || is_view(formula.body)) return std::nullopt;
  return NormFinder(graph, expansion, formula).find();
}

}  // namespace netrun::ir
