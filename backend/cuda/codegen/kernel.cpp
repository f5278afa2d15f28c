#include "backend/cuda/codegen/kernel.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "backend/cuda/codegen/emitter.h"
#include "backend/cuda/codegen/reductions.h"
#include "backend/cuda/codegen/scalars.h"
#include "ir/analysis.h"

namespace netrun::backend::cuda {
namespace {

using ir::Expr;
using ir::Extent;
using ir::Op;

/// Each takes up to four registers for as long as the kernel waits.
constexpr int most_early_loads = 12;
constexpr std::string_view wait_line = "  wait_for_previous_step();\n";

/// The index along which neighbouring lanes and threads lie.
std::optional<ir::Symbol> fastest_index(const Problem& problem, const Schedule& schedule) {
  if (schedule.runs_along_reduction()) {
    const std::vector<Expr> reductions = shareable_reductions(problem.formula.body);
    return indices_in_memory_order(problem, *std::ranges::max_element(reductions, {}, term_count)).back();
  }
  const std::vector<StoredAxis> levels = stored_axes(problem.output);
  return levels.empty() ? std::nullopt : std::optional(problem.formula.indices[levels[0].axis]);
}

/// Each constant gets the axis that the fastest index subscripts innermost, so that it is read in vectors.
std::vector<ir::Value> choose_operand_layouts(const Problem& problem, const Schedule& schedule) {
  std::vector<ir::Value> operands;
  for (const Source& source : problem.sources) {
    operands.push_back(source.value);
    if (source.constant) operands.back().layout = {};
  }
  const std::optional<ir::Symbol> fastest = fastest_index(problem, schedule);
  for (const Expr& read : reads_of(problem.formula.body)) {
    if (!fastest || !problem.sources[read->operand].constant) continue;
    const int rank = static_cast<int>(read->arguments.size());
    int axis = rank - 1;
    while (axis >= 0 &&
           !(read->arguments[axis]->op == Op::integer && read->arguments[axis]->extent.uses(*fastest))) {
      --axis;
    }
    if (axis < 0) continue;
    ir::Value& operand = operands[read->operand];
    operand.layout = {};
    if (const int run = std::gcd(std::max(schedule.run(), schedule.terms), 16);
        !operand.shape[axis].divisible_by(run)) {
      operand.layout = {.row_axis = axis, .row_multiple = run};
    }
    if (axis == rank - 1) continue;
    std::vector<int>& order = operand.layout.order;
    order.resize(rank);
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  }
  return operands;
}

class KernelWriter {
 public:
  KernelWriter(const Problem& problem, const Schedule& schedule, const Target& target)
      : problem_(problem),
        schedule_(schedule),
        kernel_{.threads = map_threads(problem, schedule, target),
                .operands = choose_operand_layouts(problem, schedule)},
        map_(kernel_.threads),
        is_one_wave_(map_.blocks.typical() * map_.block_threads <=
                     std::int64_t{1024} * target.multiprocessors) {
    for (const ir::Value& value : kernel_.operands) {
      operands_.push_back({fmt::format("in{}", operands_.size()), value});
    }
  }

  GeneratedKernel write() && {
    const std::string place = write_place();
    const std::string body = schedule_.exchange ? write_exchange(write_body()) : write_body();
    // Unless it is told that one block is enough, ptxas saves registers by waiting for each load in turn.
    kernel_.source = fmt::format(
        "#include \"kernels/dependency.cuh\"\n#include \"kernels/elements.cuh\"\n{}\n"
        "extern \"C\" __global__ void __launch_bounds__({}, 1) kernel({}) {{\n  allow_next_step();\n{}{}}}\n",
        schedule_.members > 1 ? "#include \"kernels/team.cuh\"\n" : "", map_.block_threads,
        fmt::join(parameters(), ", "), place, body);
    return std::move(kernel_);
  }

 private:
  std::vector<std::string> parameters() const {
    std::vector<std::string> list;
    for (const Operand& operand : operands_) {
      list.push_back(fmt::format("const {}* {}", storage_name(operand.value.type), operand.pointer));
    }
    list.push_back(fmt::format("{}* out", storage_name(problem_.output.type)));
    if (kernel_.reports_faults) list.emplace_back("Fault fault");
    if (const std::size_t count = kernel_.sizes.count(); count > 0)
      list.push_back(fmt::format("const __grid_constant__ Vector<Size, {}> sizes", count));
    return list;
  }

  void bind_place(Emitter& emitter) const {
    for (std::size_t i = 0; i < map_.digits.size(); ++i)
      emitter.bind(map_.digits[i], fmt::format("digit{}", i));
    emitter.bind(map_.member, "member");
  }

  /// Defines the thread's digits, its `member`, and whether it `stores`.
  std::string write_place() {
    const std::int64_t threads = (map_.blocks * map_.block_threads).bounds().max;
    const ir::Symbol thread = ir::Symbol::index("thread", threads);
    Emitter emitter({}, ir::Symbol::index("lane", 1), &kernel_.sizes);
    emitter.bind(thread, "thread");
    std::string text = fmt::format("  const {0} thread = {0}(blockIdx.x) * {1} + threadIdx.x;\n",
                                   threads >> 31 != 0 ? "i64" : "u32", map_.block_threads);
    const ir::Substitution place = place_of(map_, schedule_, thread);
    for (std::size_t i = 0; i < map_.digits.size(); ++i) {
      text += fmt::format("  const auto digit{} = {};\n", i, emitter.integer(place.at(map_.digits[i])));
    }
    if (schedule_.members > 1)
      text += fmt::format("  const u32 member = {};\n", emitter.integer(place.at(map_.member)));
    bind_place(emitter);
    const std::string stores = emitter.compute(stores_tile(map_, schedule_, thread));
    kernel_.work.instructions += 10 + 3.0 * static_cast<double>(map_.digits.size());
    return text + fmt::format("  bool stores;\n  {{\n{}  stores = {}[0];\n  }}\n", emitter.code(), stores);
  }

  /// A tile that merely overshoots stores nothing there, so its value matters only if it has checks.
  bool masks(std::size_t axis) const {
    const ir::Layout& layout = problem_.output.layout;
    return std::cmp_equal(axis, layout.vector_axis) || std::cmp_equal(axis, layout.row_axis) ||
           has_op(problem_.formula.body, Op::checked_index);
  }

  /// `value` inside the output's shape, and zero in its padding, where checks do not count either.
  /// The node is made by hand, since `ir::select` may rebuild the reductions that a team provides.
  Expr unless_padding(const Expr& value) const {
    Expr inside = ir::literal(1, Type::boolean);
    for (std::size_t axis = 0; axis < map_.computed.subscripts.size(); ++axis) {
      if (!masks(axis)) continue;
      const Expr below =
          binary(Op::less, integer(map_.computed.subscripts[axis]), integer(problem_.output.shape[axis]));
      inside = binary(Op::bit_and, inside, below);
    }
    if (inside->op == Op::literal) return value;
    return std::make_shared<ir::ExprNode>(ir::ExprNode{
        .op = Op::select, .type = value->type, .arguments = {inside, value, ir::literal(0, value->type)}});
  }

  /// Loads constants while the step before still runs. Later reads find them in place.
  void load_early(Emitter& emitter, const Expr& expr, const ir::Symbol& lane) const {
    if (!is_one_wave_) return;
    const auto is_known = [&](const ir::Symbol& symbol) {
      return !symbol.is_index() || symbol == lane || symbol == map_.member ||
             std::ranges::count(map_.digits, symbol) > 0;
    };
    const auto is_ready = [&](const Expr& subscript) {
      return subscript->op == Op::integer && std::ranges::all_of(subscript->extent.symbols(), is_known);
    };
    for (const Expr& read : reads_of(expr)) {
      if (emitter.work().accesses.size() >= most_early_loads) return;
      if (problem_.sources[read->operand].constant && std::ranges::all_of(read->arguments, is_ready)) {
        emitter.load(read);
      }
    }
  }

  void add_work(const ThreadWork& work) {
    kernel_.work.instructions += work.instructions;
    kernel_.work.round_trips += work.round_trips;
    kernel_.work.accesses.insert(kernel_.work.accesses.end(), work.accesses.begin(), work.accesses.end());
  }

  /// Defines `name`, the team's result of a reduction.
  std::string write_team_reduction(const Expr& reduction, const std::string& name) {
    const int terms = schedule_.terms;
    const ir::Symbol lane = ir::Symbol::index("lane", schedule_.lanes() * terms);
    const Extent first = Extent(map_.member) * terms + floor_mod(lane, terms);
    const Expr part = strided_part(reduction, indices_in_memory_order(problem_, reduction), first,
                                   std::int64_t{schedule_.members} * terms);
    const Expr partial = substitute(unless_padding(unroll_windows(part, schedule_.lanes() * terms)),
                                    {{map_.lane, floor_div(lane, terms)}});
    kernel_.reports_faults |= has_op(partial, Op::checked_index);

    Emitter emitter(operands_, lane, &kernel_.sizes);
    bind_place(emitter);
    load_early(emitter, partial, lane);
    const std::size_t early = emitter.code().size();
    const std::string run = emitter.compute(partial);
    add_work(emitter.work());
    const std::string combine = operation_text(combining_op(reduction->op), reduction->type, {{"a", "b"}});
    const std::string type = compute_name(reduction->type);
    return fmt::format(
        "  Vector<{0}, {1}> {2};\n  {{\n{3}"
        "  {2} = reduce_team<{1}, {4}, {5}, {6}>({7}, []({0} a, {0} b) -> {0} {{ return {8}; }});\n  }}\n",
        type, schedule_.lanes(), name, emitter.code().insert(early, wait_line), schedule_.members,
        schedule_.member_stride, map_.block_threads, run, combine);
  }

  std::string write_body() {
    const bool has_teams = schedule_.members > 1;
    ir::Substitution subscripts;
    for (const ir::Symbol& index : problem_.formula.indices)
      subscripts.emplace(index, map_.computed.subscripts[subscripts.size()]);
    Expr body = substitute(problem_.formula.body, subscripts);
    if (!has_teams) body = unroll_windows(body, schedule_.lanes());

    Emitter emitter(operands_, map_.lane, &kernel_.sizes);
    bind_place(emitter);
    std::string middle;
    int count = 0;
    for (const Expr& reduction : has_teams ? shareable_reductions(body) : std::vector<Expr>()) {
      const std::string name = fmt::format("total{}", count++);
      middle += write_team_reduction(reduction, name);
      emitter.provide(reduction, name);
    }
    if (count == 0) middle = wait_line;
    middle += "  if (!stores) return;\n";

    body = unless_padding(body);
    kernel_.reports_faults |= has_op(body, Op::checked_index);
    load_early(emitter, body, map_.lane);
    const std::size_t early = emitter.code().size();
    const std::string run = emitter.compute(body);
    if (schedule_.exchange) {
      emitter.store(shared_tile(), map_.written.subscripts, run, map_.written.margins);
    } else {
      emitter.store({"out", problem_.output}, map_.stored.subscripts, run, map_.stored.margins);
    }
    add_work(emitter.work());
    return emitter.code().insert(early, middle);
  }

  Operand shared_tile() const {
    return {"tile", {.type = problem_.output.type, .shape = {map_.shared_elements}}};
  }

  /// Puts `body`, which fills the shared tile, before the statements that copy that to the output.
  std::string write_exchange(const std::string& body) {
    const Type type = problem_.output.type;
    Emitter emitter({shared_tile()}, map_.lane, &kernel_.sizes);
    bind_place(emitter);
    const std::string run = emitter.load(ir::read(0, type, map_.read.subscripts));
    emitter.store({"out", problem_.output}, map_.stored.subscripts, run, map_.stored.margins);
    // The cost model counts only accesses to global memory.
    ThreadWork work = emitter.work();
    std::erase_if(work.accesses, [](const Access& access) { return access.operand >= 0; });
    std::erase_if(kernel_.work.accesses, [](const Access& access) { return access.operand < 0; });
    add_work(work);
    return fmt::format("  alignas(16) __shared__ {} tile[{}];\n  {{\n{}  }}\n  __syncthreads();\n{}",
                       storage_name(type), map_.shared_elements, body, emitter.code());
  }

  const Problem& problem_;
  const Schedule& schedule_;
  GeneratedKernel kernel_;
  const ThreadMap& map_;
  /// Only then does the kernel overlap the step before it for long.
  bool is_one_wave_;
  std::vector<Operand> operands_;
};

}  // namespace

GeneratedKernel generate_kernel(const Problem& problem, const Schedule& schedule, const Target& target) {
  return KernelWriter(problem, schedule, target).write();
}

}  // namespace netrun::backend::cuda
