#include "backend/cuda/hopper/fused_code.h"

#include <fmt/format.h>

#include <algorithm>

#include "backend/cuda/codegen/emitter.h"
#include "backend/cuda/codegen/scalars.h"
#include "backend/cuda/hopper/fused_access.h"
#include "backend/cuda/hopper/fused_tail.h"
#include "backend/cuda/target.h"
#include "ir/analysis.h"
#include "ir/passes/editing.h"

namespace netrun::backend::cuda {
namespace {

/// From the pooled `values`.
std::string compute_after_pool(const Product& product, std::span<const ir::Extent> subscripts,
                               Emitter& emitter) {
  const ir::Expr body = left_to_store(ir::element_at(product.after_pool->formula, subscripts));
  ir::visit(body, [&](const ir::Expr& expr) {
    if (expr->op == ir::Op::read && product.after_pool->operands[expr->operand] == product.pool->output)
      emitter.provide(expr, "values");
  });
  return emitter.compute(body);
}

std::string store_result(const Product& product, TensorTable& tensors, int lanes) {
  const Operand output = tensors.operand(product.output);
  const ir::Shape& shape = output.value.shape;
  const Coordinates at(shape, product.columns, product.column_axis, lanes);
  std::vector<Operand> operands;
  if (product.after_pool) {
    for (const ir::ValueId value : product.after_pool->operands)
      operands.push_back(value == product.pool->output ? Operand{} : tensors.operand(value));
  }
  Emitter emitter(operands, at.lane(), tensors.sizes());
  at.bind(emitter);
  const std::string values =
      product.after_pool ? compute_after_pool(product, at.subscripts(shape), emitter) : "values";
  emitter.store(flattened(output), std::vector{at.offset(output.value, at.subscripts(shape))}, values,
                std::vector{at.margin(output.value.layout)});
  if (!product.statistics) return emitter.code();
  return emitter.code() + fmt::format("hopper::store_statistics<{}>({}, row, run, runs, values);\n",
                                      storage_name(output.value.type),
                                      tensors.operand(*product.statistics).pointer);
}

/// From the run `seen` of the result.
std::string store_sequel(const ir::Graph& region, const Product& product, TensorTable& tensors, int lanes) {
  const Sequel& sequel = *product.sequel;
  const ir::Shape& shape = region.values[product.output].shape;
  const Coordinates at(shape, product.columns, product.column_axis, lanes);
  std::vector<Operand> operands;
  for (const ir::ValueId value : sequel.formula.operands)
    operands.push_back(value == product.output ? Operand{} : tensors.operand(value));
  Emitter emitter(operands, at.lane(), tensors.sizes());
  at.bind(emitter);
  ir::Inverse to = sequel.destination(at.subscripts(shape)).value();
  to.margins.push_back(at.margin({}));
  const ir::Expr body = left_to_store(ir::element_at(sequel.formula.formula, to.place));
  for (const ir::Expr& read : ir::reads_of(body, sequel.source->operand)) emitter.provide(read, "seen");
  emitter.store(tensors.operand(sequel.output), to.place, emitter.compute(body), to.margins);
  return "{\n" + emitter.code() + "}\n";
}

std::string write_store(const ir::Graph& region, const Product& product, TensorTable& tensors, int lanes) {
  const bool stores_result = !product.sequel || region.outputs.size() > 1;
  std::string code;
  if (product.sequel) {
    // All readers of a stored result see it rounded, and a cast to fp8 was left to the store.
    const Type type = region.values[product.output].type;
    code += fmt::format("const auto seen = cast_lanes<{}, kLanes>(values);\n",
                        stores_result || type == Type::fp8 ? storage_name(type) : "T");
    code += store_sequel(region, product, tensors, lanes);
  }
  if (stores_result) code += store_result(product, tensors, lanes);
  return fmt::format(
      "template <class T>\n__device__ void store(u32 row, u32 run, const Vector<T, kLanes>& values) const "
      "{{\n[[maybe_unused]] const Fault fault{{fault_flag, fault_code}};\n{}}}\n",
      code);
}

/// A sequel loads late, into registers that it needs only for a moment.
void add_sequel_costs(const ir::Graph& region, const Sequel& sequel, FusedCode& code) {
  code.column_registers += hopper::kRunColumns;
  ir::visit(sequel.formula.formula.body,
            [&](const ir::Expr& expr) { code.element_operations += operations_of(expr->op); });
  if (region.outputs.size() > 1)
    code.element_bytes += static_cast<double>(size_of(region.values[sequel.output].type));
}

std::string write_load_source(const BoundFormula& source, const Product& product, TensorTable& tensors) {
  std::vector<Operand> operands;
  for (const ir::ValueId value : source.operands) operands.push_back(tensors.operand(value));
  ir::Shape shape;
  for (const ir::Symbol& index : source.formula.indices) shape.push_back(index.extent());
  const Coordinates at(shape, product.columns, product.column_axis, hopper::kRunColumns);
  Emitter emitter(operands, at.lane(), tensors.sizes());
  at.bind(emitter);
  const std::string result = emitter.compute(ir::element_at(source.formula, at.subscripts(shape)));
  return fmt::format(
      "__device__ hopper::Run load_source(u32 row, u32 run) const {{\n"
      "[[maybe_unused]] const Fault fault{{fault_flag, fault_code}};\n{}return {};\n}}\n",
      emitter.code(), result);
}

std::string write_load_pixel(const ir::Graph& region, const BoundFormula& source, const Product& product,
                             TensorTable& tensors, int pixel_channels) {
  const ir::Shape& shape = region.values[product.factors[0].input].shape;
  const ir::Symbol image = ir::Symbol::index("image", shape[0]);
  const ir::Symbol y = ir::Symbol::index("y", shape[2]);
  const ir::Symbol x = ir::Symbol::index("x", shape[3]);
  std::vector<Operand> operands;
  for (const ir::ValueId value : source.operands) operands.push_back(tensors.operand(value));
  Emitter emitter(operands, ir::Symbol::index("lane", 1), tensors.sizes());
  for (const ir::Symbol& symbol : {image, y, x}) emitter.bind(symbol, symbol.name());

  const std::string type = storage_name(product.type);
  std::string channels;
  for (std::int64_t channel = 0; channel < pixel_channels; ++channel) {
    std::string value = "0.0F";
    if (channel < shape[1].value()) {
      const ir::Expr body = ir::element_at(source.formula, std::vector<ir::Extent>{image, channel, y, x});
      // A plain copy stays in its storage type, so that nothing waits for the load here.
      value = (body->op == ir::Op::read ? emitter.load(body) : emitter.compute(body)) + "[0]";
    }
    channels += fmt::format("{}({}), ", type, value);
  }
  return fmt::format(
      "__device__ Vector<{}, {}> load_pixel(u32 image, u32 y, u32 x) const {{\n"
      "[[maybe_unused]] const Fault fault{{fault_flag, fault_code}};\n{}return {{{{{}}}}};\n}}\n",
      type, pixel_channels, emitter.code(), channels);
}

/// The last run may overhang the columns, since a load never leaves its tensor. That pays if the result has
/// padding, and so is stored in vectors. A check might fail there.
int lanes_for(const ir::Graph& region, const Product& product, int run_columns) {
  const ir::Layout& layout = region.values[product.output].layout;
  const bool is_padded = layout.vector_axis == product.column_axis || layout.row_axis == product.column_axis;
  const bool may_overhang = is_padded && !ir::has_op(product.tail.formula.body, ir::Op::checked_index);
  return may_overhang || product.columns % run_columns == 0 ? run_columns : 1;
}

std::string end_of_struct(const FusedCode& code) {
  return code.sizes.count() > 0 ? fmt::format("Size sizes[{}];\n}};\n", code.sizes.count()) : "};\n";
}

}  // namespace

std::vector<std::byte> FusedCode::bind(const Bindings& bindings, std::size_t earlier) const {
  hopper::FusedArguments arguments{
      .fault_flag = bindings.fault, .fault_code = bindings.fault_code, .runs = runs};
  for (std::size_t slot = 0; slot < tensors.size(); ++slot) {
    Address address = tensors[slot];
    if (address.kind == Address::Kind::constant) address.position += earlier;
    arguments.tensors[slot] = address.in(bindings);
  }
  std::vector<std::byte> bytes = sizes.bytes(bindings.dims);
  const std::span base = std::as_bytes(std::span(&arguments, 1));
  bytes.insert(bytes.begin(), base.begin(), base.end());
  return bytes;
}

std::optional<FusedCode> generate_tail(const ir::Graph& region, const Product& product, int run_columns,
                                       std::string_view name) {
  const int lanes = lanes_for(region, product, run_columns);
  FusedCode code{.runs = static_cast<unsigned>(ceil_div(product.columns, lanes))};
  TensorTable tensors(region, code);
  code.text = fmt::format(
      "struct {} : hopper::FusedArguments {{\nstatic constexpr int kLanes = {};\nstatic constexpr u32 runs = "
      "{};\n",
      name, lanes, code.runs);
  code.text += write_tail(region, product, tensors, lanes, code);
  if (std::ranges::count(region.outputs, product.output, &ir::Port::value) > 0) {
    code.element_bytes += static_cast<double>(size_of(region.values[product.output].type));
    code.text += write_store(region, product, tensors, lanes);
  }
  code.text += end_of_struct(code);
  if (code.tensors.size() > hopper::kMaxTensors) return std::nullopt;
  return code;
}

std::optional<FusedCode> generate_fused(const ir::Graph& region, const Product& product, int pixel_channels) {
  const auto reduces = [](const std::optional<BoundFormula>& bound) {
    return bound && ir::has_reduction(bound->formula.body);
  };
  if (reduces(product.tail) || reduces(product.prologue) || reduces(product.after_pool)) return std::nullopt;
  const int lanes = lanes_for(region, product, hopper::kRunColumns);
  FusedCode code{.runs = static_cast<unsigned>(ceil_div(product.columns, lanes))};
  TensorTable tensors(region, code);
  code.element_bytes = static_cast<double>(size_of(region.values[product.output].type));
  if (product.statistics || !product.moments.empty())
    code.text = "#include \"kernels/hopper/statistics.cuh\"\n";
  code.text +=
      fmt::format("struct Fused : hopper::FusedArguments {{\nstatic constexpr int kLanes = {};\n", lanes);
  code.text += write_tail(region, product, tensors, lanes, code);
  code.text += write_store(region, product, tensors, lanes);
  if (product.sequel) add_sequel_costs(region, *product.sequel, code);
  if (pixel_channels > 0) {
    const BoundFormula source = product.prologue.value_or(identity_formula(region, product.factors[0].input));
    code.text += write_load_pixel(region, source, product, tensors, pixel_channels);
  } else if (product.prologue) {
    code.text += write_load_source(*product.prologue, product, tensors);
  }
  code.text += end_of_struct(code);
  if (code.tensors.size() > hopper::kMaxTensors) return std::nullopt;
  return code;
}

}  // namespace netrun::backend::cuda
