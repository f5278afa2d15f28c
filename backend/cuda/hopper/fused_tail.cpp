#include "backend/cuda/hopper/fused_tail.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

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

class TailWriter {
 public:
  TailWriter(const ir::Graph& region, const Product& product, TensorTable& tensors, int lanes)
      : region_(region),
        sizes_(tensors.sizes()),
        lanes_(lanes),
        at_(ir::shape_of(product.tail.formula.indices), product.columns, product.column_axis, lanes) {
    const ir::ValueId sums = product.factors[0].output;
    // Operand 0 stands for the sums, which are in no tensor.
    const Type sum_type = result_type(product);
    operands_.push_back({"", {.type = sum_type}});
    sums_ = ir::read(0, sum_type, std::span<const ir::Extent>{});
    const ir::Expr body = left_to_store(
        ir::element_at(product.tail.formula, at_.subscripts(ir::shape_of(product.tail.formula.indices))));
    body_ = ir::rewrite_reads(body, [&](const ir::Expr& expr) {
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

}  // namespace

std::string write_tail(const ir::Graph& region, const Product& product, TensorTable& tensors, int lanes,
                       FusedCode& code) {
  return TailWriter(region, product, tensors, lanes).write(code);
}

double operations_of(ir::Op op) {
  if (op == ir::Op::literal || op == ir::Op::integer || op == ir::Op::convert) return 0;
  const bool is_slow =
      (op >= ir::Op::exp && op <= ir::Op::erf) || op == ir::Op::divide || op == ir::Op::power;
  return is_slow ? 10 : 1;
}

}  // namespace netrun::backend::cuda
