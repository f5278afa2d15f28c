#include "backend/cuda/hopper/fused_code.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "backend/cuda/codegen/emitter.h"
#include "backend/cuda/codegen/scalars.h"
#include "backend/cuda/target.h"
#include "backend/packing.h"
#include "ir/analysis.h"
#include "ir/passes/editing.h"

namespace netrun::backend::cuda {
namespace {

/// Beyond these, early loads would cost the registers that the sums need.
constexpr int most_column_registers = 16;
constexpr int most_element_registers = 8;
/// They depend on the row alone, so the compiler shares them among a row's runs.
constexpr int moment_registers = 2;

/// The reads that are evaluated whatever any `select` chooses, in a fixed order.
void collect_certain_reads(const ir::Expr& expr, std::set<ir::Expr>& seen, std::vector<ir::Expr>& reads) {
  if (!seen.insert(expr).second) return;
  if (expr->op == ir::Op::read) reads.push_back(expr);
  const std::size_t certain = expr->op == ir::Op::select ? 1 : expr->arguments.size();
  for (std::size_t i = 0; i < certain; ++i) collect_certain_reads(expr->arguments[i], seen, reads);
}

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
ir::Expr left_to_store(const ir::Expr& body) {
  const bool rounds_f32 = body->op == ir::Op::cast && body->type == Type::fp8 &&
                          compute_type(body->arguments[0]->type) == Type::f32;
  return rounds_f32 ? ir::convert(body->arguments[0], Type::fp8) : body;
}

/// The same memory as one row, to be read by offset.
Operand flattened(const Operand& operand) {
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

double operations_of(ir::Op op) {
  if (op == ir::Op::literal || op == ir::Op::integer || op == ir::Op::convert) return 0;
  const bool is_slow =
      (op >= ir::Op::exp && op <= ir::Op::erf) || op == ir::Op::divide || op == ir::Op::power;
  return is_slow ? 10 : 1;
}

/// Writes the members that load for the tail, and compute it.
class TailWriter {
 public:
  TailWriter(const ir::Graph& region, const Product& product, TensorTable& tensors, int lanes)
      : region_(region),
        sizes_(tensors.sizes()),
        lanes_(lanes),
        at_(ir::shape_of(product.tail.formula.indices), product.columns, product.column_axis, lanes) {
    const ir::ValueId sums = product.factors[0].output;
    // Operand 0 stands for the sums, which are in no tensor.
    const Type sum_type = product_type(product.type).value_or(product.type);
    operands_.push_back({"", {.type = sum_type}});
    sums_ = ir::read(0, sum_type, std::span<const ir::Extent>{});
    const ir::Expr body = left_to_store(
        ir::element_at(product.tail.formula, at_.subscripts(ir::shape_of(product.tail.formula.indices))));
    body_ = ir::rewrite(body, [&](const ir::Expr& expr) {
      if (expr->op != ir::Op::read) return expr;
      const ir::ValueId value = product.tail.operands[expr->operand];
      const auto moments = std::ranges::find(product.moments, value, &ir::RowMoments::output);
      if (moments != product.moments.end()) return read_moment(moments - product.moments.begin(), expr);
      return value == sums ? sums_ : read_from(tensors.operand(value), value, expr);
    });
    for (const ir::RowMoments& moments : product.moments) {
      moment_loads_.push_back(fmt::format("hopper::load_moments<{}>({}, row, {})", moments.chunks,
                                          tensors.operand(moments.statistics).pointer,
                                          literal_text(moments.epsilon, Type::f32)));
    }
    choose_early_loads();
  }

  std::string write(FusedCode& code) const {
    code.column_registers = per_column_.registers + moment_registers * static_cast<int>(moment_loads_.size());
    code.element_registers = per_element_.registers;
    ir::visit(body_, [&](const ir::Expr& expr) {
      if (expr->op == ir::Op::read && !is_in_registers(expr) && !is_column_constant(expr))
        code.element_bytes += size_of(expr->type);
      code.element_operations += operations_of(expr->op);
    });
    return write_loads(per_column_, "PerColumn", "load_column(u32 run)", {}) +
           write_loads(per_element_, "PerElement", "load_element(u32 row, u32 run)", moment_loads_) +
           write_compute();
  }

 private:
  struct EarlyLoads {
    std::vector<ir::Expr> reads;
    int registers = 0;
  };

  ir::Expr read_from(const Operand& operand, ir::ValueId value, const ir::Expr& read) {
    const int position = static_cast<int>(operands_.size());
    const auto subscripts = ir::static_subscripts(read);
    operands_.push_back(subscripts ? flattened(operand) : operand);
    if (ir::constant_of(region_, value) != nullptr) constant_operands_.insert(position);
    if (subscripts)
      return ir::read(position, read->type, std::vector{at_.offset(operand.value, *subscripts)});
    auto moved = std::make_shared<ir::ExprNode>(*read);
    moved->operand = position;
    return moved;
  }

  /// Like the sums, a moment is read from an operand that is in no tensor.
  ir::Expr read_moment(std::ptrdiff_t nth, const ir::Expr& read) {
    const std::int64_t which = read->arguments.back()->extent.value();
    ir::Expr moment = ir::read(static_cast<int>(operands_.size()), Type::f32, std::span<const ir::Extent>{});
    operands_.push_back({"", {.type = Type::f32}});
    moments_[moment] = fmt::format("per_element.moments{}.{}", nth, which == 0 ? "mean" : "scale");
    return moment;
  }

  bool is_in_registers(const ir::Expr& read) const { return read == sums_ || moments_.contains(read); }

  bool is_column_constant(const ir::Expr& read) const {
    const auto offset = ir::static_subscripts(read);
    return offset && constant_operands_.contains(read->operand) && !at_.depends_on_row(offset->front());
  }

  void choose_early_loads() {
    if (lanes_ == 1) return;
    std::set<ir::Expr> seen;
    std::vector<ir::Expr> reads;
    collect_certain_reads(body_, seen, reads);
    for (const ir::Expr& read : reads) {
      if (is_in_registers(read) || !ir::static_subscripts(read)) continue;
      const bool by_column = is_column_constant(read);
      EarlyLoads& loads = by_column ? per_column_ : per_element_;
      const int registers = loads.registers + static_cast<int>(lanes_ * size_of(read->type) / 4);
      if (registers > (by_column ? most_column_registers : most_element_registers)) continue;
      loads.reads.push_back(read);
      loads.registers = registers;
    }
  }

  std::string write_loads(const EarlyLoads& loads, std::string_view type, std::string_view function,
                          const std::vector<std::string>& moments) const {
    Emitter emitter(operands_, at_.lane(), sizes_);
    at_.bind(emitter);
    std::string members;
    std::string values;
    for (std::size_t i = 0; i < loads.reads.size(); ++i) {
      members += fmt::format(" Vector<{}, kLanes> value{};", storage_name(loads.reads[i]->type), i);
      values += emitter.load(loads.reads[i]) + ", ";
    }
    for (std::size_t i = 0; i < moments.size(); ++i) {
      members += fmt::format(" hopper::Moments moments{};", i);
      values += moments[i] + ", ";
    }
    return fmt::format("struct {0} {{{1} }};\n__device__ {0} {2} const {{\n{3}return {{{4}}};\n}}\n", type,
                       members, function, emitter.code(), values);
  }

  std::string write_compute() const {
    Emitter emitter(operands_, at_.lane(), sizes_);
    at_.bind(emitter);
    emitter.provide(sums_, "sums");
    for (const auto& [read, member] : moments_) emitter.provide(read, member);
    for (std::size_t i = 0; i < per_column_.reads.size(); ++i) {
      emitter.provide(per_column_.reads[i], fmt::format("per_column.value{}", i));
    }
    for (std::size_t i = 0; i < per_element_.reads.size(); ++i) {
      emitter.provide(per_element_.reads[i], fmt::format("per_element.value{}", i));
    }
    std::string result = emitter.compute(body_);
    if (at_.last_lanes() > 0)
      result = fmt::format("hopper::cut_run<{}>({}, run + 1 == runs)", at_.last_lanes(), result);
    return fmt::format(
        "__device__ auto compute(u32 row, u32 run, const Vector<{}, kLanes>& sums, const PerColumn& "
        "per_column,\n"
        "                        const PerElement& per_element) const {{\n"
        "[[maybe_unused]] const Fault fault{{fault_flag, fault_code}};\n{}return {};\n}}\n",
        compute_name(sums_->type), emitter.code(), result);
  }

  const ir::Graph& region_;
  SizeTable* sizes_;
  int lanes_;
  Coordinates at_;
  std::vector<Operand> operands_;
  std::set<int> constant_operands_;
  ir::Expr sums_;
  ir::Expr body_;
  EarlyLoads per_column_;
  EarlyLoads per_element_;
  std::vector<std::string> moment_loads_;
  std::map<ir::Expr, std::string> moments_;
};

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

void* Address::in(const Bindings& bindings) const {
  if (kind == Kind::constant) return bindings.constants[position];
  return (kind == Kind::input ? bindings.inputs : bindings.outputs)[position];
}

Address input_address(const ir::Graph& region, ir::ValueId value) {
  const auto port = std::ranges::find(region.inputs, value, &ir::Port::value);
  if (port == region.inputs.end())
    throw std::logic_error("a fused formula reads a value that is not in memory");
  return {Address::Kind::input, static_cast<std::size_t>(port - region.inputs.begin())};
}

Address address_of(const ir::Graph& region, ir::ValueId value, std::vector<Packing>& constants) {
  if (const auto port = std::ranges::find(region.outputs, value, &ir::Port::value);
      port != region.outputs.end())
    return {Address::Kind::output, static_cast<std::size_t>(port - region.outputs.begin())};
  const Tensor* constant = ir::constant_of(region, value);
  if (constant == nullptr) return input_address(region, value);
  constants.push_back(packing_in(region.values[value].layout, *constant));
  return {Address::Kind::constant, constants.size() - 1};
}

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
  code.text += TailWriter(region, product, tensors, lanes).write(code);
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
  code.text += TailWriter(region, product, tensors, lanes).write(code);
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
