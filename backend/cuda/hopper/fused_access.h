#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <vector>

#include "backend/cuda/codegen/emitter.h"
#include "backend/cuda/codegen/scalars.h"
#include "backend/cuda/hopper/fused_code.h"
#include "backend/cuda/target.h"

// How the members of a `Fused` struct reach tensors.

namespace netrun::backend::cuda {

/// The tensors that generated code reaches through `FusedArguments::tensors`.
class TensorTable {
 public:
  TensorTable(const ir::Graph& region, FusedCode& code) : region_(region), code_(code) {}

  SizeTable* sizes() const { return &code_.sizes; }

  Operand operand(ir::ValueId id) {
    const auto slot = std::ranges::find(values_, id) - values_.begin();
    if (slot == std::ssize(values_)) {
      values_.push_back(id);
      code_.tensors.push_back(address_of(region_, id, code_.constants));
    }
    const ir::Value& value = region_.values[id];
    return {fmt::format("static_cast<{}*>(tensors[{}])", storage_name(value.type), slot), value};
  }

 private:
  const ir::Graph& region_;
  FusedCode& code_;
  std::vector<ir::ValueId> values_;
};

/// Storing a result rounds it, so a last cast to fp8 need not do so first.
inline ir::Expr left_to_store(const ir::Expr& body) {
  const bool rounds_f32 = body->op == ir::Op::cast && body->type == Type::fp8 &&
                          compute_type(body->arguments[0]->type) == Type::f32;
  return rounds_f32 ? ir::convert(body->arguments[0], Type::fp8) : body;
}

/// The same memory as one row, to be read by offset.
inline Operand flattened(const Operand& operand) {
  const ir::Value& value = operand.value;
  return {operand.pointer, {.type = value.type, .shape = {ir::storage_size(value.layout, value.shape)}}};
}

/// Addresses a product's result, and tensors that go with it, by row and run of columns.
class Coordinates {
 public:
  Coordinates(const ir::Shape& shape, std::int64_t columns, int column_axis, int lanes)
      : row_(ir::Symbol::index("row", floor_div(ir::volume(shape), columns))),
        run_(ir::Symbol::index("run", ceil_div(columns, lanes))),
        lane_(ir::Symbol::index("lane", lanes)),
        runs_(ir::Symbol::index("runs", ceil_div(columns, lanes) + 1)),
        columns_(columns),
        column_axis_(column_axis) {}

  const ir::Symbol& lane() const { return lane_; }
  bool depends_on_row(const ir::Extent& offset) const { return offset.uses(row_); }

  std::vector<ir::Extent> subscripts(ir::Shape shape) const {
    shape.erase(shape.begin() + column_axis_);
    std::vector<ir::Extent> subscripts = ir::unravel(row_, shape);
    subscripts.insert(subscripts.begin() + column_axis_, column());
    return subscripts;
  }

  /// A dense matrix's offset is written with its width as an argument, so that the text holds no size and
  /// layers of all sizes share one compiled kernel.
  ir::Extent offset(const ir::Value& value, std::span<const ir::Extent> subscripts) const {
    const ir::Extent offset = ir::element_offset(value.layout, value.shape, subscripts);
    const bool is_dense = last_lanes() == 0 && offset == row_ * columns_ + column();
    return is_dense ? row_ * (runs_ * lane_.extent()) + column() : offset;
  }

  /// How many lanes of the last run are columns; 0 if all are.
  std::int64_t last_lanes() const { return columns_ % lane_.extent().value(); }

  /// Negative in the lanes that lie beyond both the columns and the padding that `layout` has after them.
  ir::Extent margin(const ir::Layout& layout) const {
    const int multiple = layout.vector_axis == column_axis_ ? layout.lanes
                         : layout.row_axis == column_axis_  ? layout.row_multiple
                                                            : 1;
    return ceil_div(columns_, multiple) * multiple - 1 - column();
  }

  void bind(Emitter& emitter) const {
    for (const ir::Symbol& symbol : {row_, run_, runs_}) emitter.bind(symbol, symbol.name());
  }

 private:
  ir::Extent column() const { return run_ * lane_.extent() + lane_; }

  ir::Symbol row_;
  ir::Symbol run_;
  ir::Symbol lane_;
  ir::Symbol runs_;
  std::int64_t columns_;
  int column_axis_;
};

}  // namespace netrun::backend::cuda
