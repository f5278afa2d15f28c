#include "backend/cuda/last_axis.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "backend/cuda/launch.h"

namespace netrun::backend::cuda {
namespace {

constexpr std::int64_t run_bytes = 16;
/// Of a block that several teams share.
constexpr std::int64_t shared_block_threads = 128;
constexpr std::int64_t longest_row = std::int64_t{1} << 30;
/// A row stays on one multiprocessor, so a few very long ones are left to formulas, which spread them.
constexpr std::int64_t long_row = std::int64_t{1} << 18;
constexpr std::int64_t few_rows = 64;
constexpr std::int64_t usual_row = 512;
constexpr std::int64_t long_softmax = 4096;

struct RowCall {
  /// In kernels/last_axis.cuh, and its last template arguments.
  std::string function;
  std::string flags;
  Type type = Type::f32;
  Type result = Type::f32;
  ir::Extent rows;
  ir::Extent length;
};

std::optional<RowCall> as_row_call(const ir::Graph& graph, const ir::Node& node) {
  const auto* call = node.as<ir::Call>();
  if (call == nullptr || node.inputs.size() != 1) return std::nullopt;
  const bool is_softmax = call->layer == "softmax" || call->layer == "log_softmax";
  if (!is_softmax && call->layer != "position") return std::nullopt;
  const ir::Value& x = graph.values[node.inputs[0]];
  if (x.type != Type::f32 && x.type != Type::f16 && x.type != Type::bf16) return std::nullopt;
  const auto axis = x.shape.begin() + std::get<ir::Extent>(call->attributes.at("axis")).value();
  if (ir::volume({axis + 1, x.shape.end()}) != 1) return std::nullopt;
  const ir::Extent rows = ir::volume({x.shape.begin(), axis});
  if (axis->bounds().max > longest_row || (axis->typical() > long_row && rows.typical() < few_rows))
    return std::nullopt;

  const Type result = graph.values[node.outputs[0]].type;
  if (is_softmax) {
    // Generated kernels fuse with their neighbours, but need whole runs in a long row.
    const bool is_ragged = axis->typical() >= long_softmax &&
                           !axis->divisible_by(run_bytes / static_cast<std::int64_t>(size_of(x.type)));
    if (!is_ragged) return std::nullopt;
    return RowCall{"softmax", fmt::format("{}", call->layer == "log_softmax"), x.type, result, rows, *axis};
  }
  const auto flag = [&](const char* name) { return std::get<bool>(call->attributes.at(name)); };
  return RowCall{"position", fmt::format("{}, {}", flag("smallest"), flag("last")), x.type, result, rows,
                 *axis};
}

struct Team {
  std::int64_t members = 1;
  /// The runs that each holds at a time.
  std::int64_t own = 1;

  std::int64_t block_threads() const { return members > warp_size ? members : shared_block_threads; }
  bool operator==(const Team&) const = default;
};

std::int64_t runs_of(const RowCall& call) {
  // A general step also meets longer rows than its typical one, which a tiny team would crawl through.
  const std::int64_t length = std::max(call.length.typical(), std::min(call.length.bounds().max, usual_row));
  const std::int64_t bytes = length * static_cast<std::int64_t>(size_of(call.type));
  // A row that is not aligned may touch a run at each end.
  return std::max<std::int64_t>((bytes / run_bytes) + (bytes % run_bytes == 0 ? 0 : 2), 1);
}

/// Few rows want many threads, and many rows want several loads in flight for each thread.
std::vector<Team> propose_teams(std::int64_t runs) {
  std::vector<Team> teams;
  for (const Team& most : {Team{1024, 2}, Team{512, 4}, Team{256, 8}}) {
    const auto wanted = static_cast<std::uint64_t>(ceil_div(runs, most.own));
    const std::int64_t members = std::min(static_cast<std::int64_t>(std::bit_ceil(wanted)), most.members);
    const Team team{members, std::min(ceil_div(runs, members), most.own)};
    if (std::ranges::count(teams, team) == 0) teams.push_back(team);
  }
  return teams;
}

double estimate_us(const RowCall& call, const Team& team, const Target& target) {
  const std::int64_t runs = runs_of(call);
  const std::int64_t chunks = ceil_div(runs, team.members * team.own);
  const double passes = call.function == "softmax" ? 2 : 1;
  const double memory_us =
      passes * static_cast<double>(call.rows.typical() * runs * run_bytes) / target.limits.bytes_per_us;
  const double waiting_us =
      passes * static_cast<double>(chunks) * (0.3 + (0.05 * static_cast<double>(team.own)));
  return target.limits.launch_us + (memory_us * (team.own == 4 ? 1.1 : 1.2)) + waiting_us;
}

Tactic make_tactic(const RowCall& call, const Team& team, const Target& target) {
  const std::string source = fmt::format(R"(#include "kernels/last_axis.cuh"
extern "C" __global__ void __launch_bounds__({0}) kernel(const {1}* x, {2}* y, i64 count, int length) {{
  last_axis::{3}<{1}, {4}, {5}, {6}>(x, y, count, length);
}}
)",
                                         team.block_threads(), to_string(call.type), to_string(call.result),
                                         call.function, team.members, team.own, call.flags);
  const auto bind = [source, call, team](const Bindings& bindings, Stream& stream) -> Launch {
    const std::int64_t rows = call.rows.at(bindings.dims);
    if (rows == 0) return [] {};
    const std::int64_t blocks = ceil_div(rows * team.members, team.block_threads());
    Arguments arguments;
    arguments.add(bindings.inputs[0]).add(bindings.outputs[0]).add(rows);
    arguments.add(static_cast<int>(call.length.at(bindings.dims)));
    return bind_kernel(stream, source,
                       {.grid = {static_cast<unsigned>(blocks), 1, 1},
                        .threads = static_cast<unsigned>(team.block_threads())},
                       std::move(arguments));
  };
  return {.provider = "netrun",
          .name = fmt::format("last_axis_team{}_own{}", team.members, team.own),
          .estimated_us = estimate_us(call, team, target),
          .sources = {source},
          .bind = bind,
          .is_general = true};
}

}  // namespace

bool is_last_axis_call(const ir::Graph& graph, const ir::Node& node) {
  return as_row_call(graph, node) && ir::constant_of(graph, node.inputs[0]) == nullptr;
}

std::vector<Tactic> offer_last_axis(const Step& step, const Target& target) {
  const std::vector<ir::Node>& nodes = step.region.nodes;
  const std::optional<RowCall> call = nodes.size() == 1 ? as_row_call(step.region, nodes[0]) : std::nullopt;
  if (!call) return {};
  std::vector<Tactic> tactics;
  for (const Team& team : propose_teams(runs_of(*call))) tactics.push_back(make_tactic(*call, team, target));
  return tactics;
}

}  // namespace netrun::backend::cuda
