#include "ir/evaluator/product.h"

#include <algorithm>
#include <initializer_list>

#include "ir/analysis.h"

namespace netrun::ir::evaluator {
namespace {

using Symbols = std::vector<Symbol>;

// With fewer rows, columns or terms, plain rows are as fast.
constexpr std::int64_t min_rows = 2;
constexpr std::int64_t min_columns = 8;
constexpr std::int64_t min_depth = 4;
// In elements of the two matrices together: the size worth slicing down to, and the most to allocate.
constexpr double preferred_size = 1 << 23;
constexpr double largest_size = 1 << 28;
// Slicing one matrix writes the other out again for each slice, which must be long enough to repay that.
constexpr std::int64_t min_slice_length = 256;
constexpr double multiply_adds_per_cycle = 10;

std::int64_t count(std::span<const Symbol> indices) { return volume(shape_of(indices)).value(); }

Symbols join(std::initializer_list<Symbols> lists) {
  Symbols all;
  for (const Symbols& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

Expr skip_f32_converts(Expr expr) {
  while (expr->op == Op::convert && compute_type(expr->arguments[0]->type) == Type::f32)
    expr = expr->arguments[0];
  return expr;
}

/// Whether an integer is an i8 or a u8, perhaps padded with zeros.
bool is_byte(const Expr& expr) {
  if (expr->op == Op::select) return is_byte(expr->arguments[1]) && is_byte(expr->arguments[2]);
  if (expr->op == Op::literal) return expr->number == 0;
  return expr->op == Op::convert && is_integer(expr->arguments[0]->type) &&
         size_of(expr->arguments[0]->type) == 1;
}

bool uses(const Expr& root, const Symbol& index) {
  bool found = false;
  visit(root, [&](const Expr& expr) { found |= expr->extent.uses(index); });
  return found;
}

/// Whether it can be computed for all indices, whatever selects guard it, over ranges that they all share.
bool is_regular(const Expr& sum) {
  bool regular = true;
  visit(sum, [&](const Expr& expr) {
    regular &= expr->op != Op::checked_index;
    for (const Symbol& index : expr->indices) regular &= index.extent().constant().has_value();
  });
  return regular;
}

Assignment write_matrix(const Expr& factor, const Symbols& parameters, const Symbols& indices,
                        const std::vector<Value>& inputs) {
  const std::vector<Extent> subscripts(indices.begin(), indices.end());
  return {.parameters = parameters,
          .indices = indices,
          .body = convert(factor, Type::f32),
          .inputs = inputs,
          .type = Type::f32,
          .offset = ravel(subscripts, shape_of(indices))};
}

}  // namespace

/// Which factor uses each index: `a` the rows, `b` the columns, and both the batch.
struct Product::Roles {
  Expr a;
  Expr b;
  Symbols depth;
  Symbols sliced;
  Symbols batch;
  Symbols rows;
  Symbols columns;

  void assign(const Symbols& indices) {
    bool last_is_row = false;
    for (const Symbol& index : indices) {
      const bool in_a = uses(a, index);
      const bool in_b = uses(b, index);
      if (in_a && in_b) batch.push_back(index);
      if (in_a == in_b) continue;
      (in_a ? rows : columns).push_back(index);
      if (index.extent() != 1) last_is_row = in_a;
    }
    // Columns lie side by side, as the output's last axis usually does in its factor too.
    if (last_is_row) transpose();
    if (count(columns) < min_columns) transpose();
  }

  void transpose() {
    std::swap(a, b);
    std::swap(rows, columns);
  }

  double size() const {
    return static_cast<double>(count(batch)) * static_cast<double>(count(depth)) *
           static_cast<double>(count(rows) + count(columns));
  }

  void slice() {
    while (size() > preferred_size) {
      Symbols& longer = count(rows) > count(columns) ? rows : columns;
      Symbols& source = batch.empty() ? longer : batch;
      if (batch.empty() && count(std::span(longer).subspan(1)) < min_slice_length) return;
      sliced.push_back(source.front());
      source.erase(source.begin());
    }
  }
};

std::optional<Product> Product::match(const Expr& sum, const Symbols& indices,
                                      const std::vector<Value>& inputs) {
  if (sum->op != Op::reduce_sum) return std::nullopt;
  const bool is_f32 = compute_type(sum->type) == Type::f32;
  const Expr term = is_f32 ? skip_f32_converts(sum->arguments[0]) : sum->arguments[0];
  if (term->op != Op::multiply || !is_regular(sum)) return std::nullopt;
  if (!is_f32 && (sum->type != Type::i32 || !std::ranges::all_of(term->arguments, is_byte)))
    return std::nullopt;

  Roles roles{.a = term->arguments[0], .b = term->arguments[1], .depth = sum->indices};
  roles.assign(indices);
  if (count(roles.rows) < min_rows || count(roles.columns) < min_columns || count(roles.depth) < min_depth) {
    return std::nullopt;
  }
  roles.slice();
  if (roles.size() > largest_size) return std::nullopt;
  return Product(roles, inputs);
}

Product::Product(const Roles& roles, const std::vector<Value>& inputs)
    : type_(compute_type(roles.a->type)),
      indices_(join({roles.sliced, roles.batch, roles.rows, roles.columns})),
      slices_(shape_of(roles.sliced)),
      sizes_{.batch = count(roles.batch),
             .rows = count(roles.rows),
             .columns = count(roles.columns),
             .depth = count(roles.depth)},
      write_a_(write_matrix(roles.a, roles.sliced, join({roles.batch, roles.rows, roles.depth}), inputs)),
      write_b_(write_matrix(roles.b, roles.sliced, join({roles.batch, roles.depth, roles.columns}), inputs)) {
}

Tensor Product::run(std::span<const void* const> inputs) const {
  Tensor result(type_, values(shape_of(indices_)));
  const Tensor a(Type::f32, {sizes_.batch, sizes_.rows, sizes_.depth});
  const Tensor b(Type::f32, {sizes_.batch, sizes_.depth, sizes_.columns});
  const std::int64_t slice_size = sizes_.batch * sizes_.rows * sizes_.columns;
  for (std::int64_t offset = 0; offset < result.size(); offset += slice_size) {
    const std::vector<std::int64_t> position = values(unravel(offset / slice_size, slices_));
    write_a_.run(position, inputs, a.data());
    write_b_.run(position, inputs, b.data());
    const auto multiply_into = [&](auto totals) {
      multiply_matrices(sizes_, a.elements<float>().data(), b.elements<float>().data(),
                        totals.data() + offset);
    };
    type_ == Type::f32 ? multiply_into(result.elements<float>())
                       : multiply_into(result.elements<std::int32_t>());
  }
  return result;
}

double Product::cycles() const {
  const auto slices = static_cast<double>(volume(slices_).value());
  const double multiply_adds = static_cast<double>(count(indices_)) * static_cast<double>(sizes_.depth);
  return (slices * (write_a_.cycles() + write_b_.cycles())) + (multiply_adds / multiply_adds_per_cycle);
}

}  // namespace netrun::ir::evaluator
