#include "backend/cuda/position.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "backend/cuda/launch.h"

namespace netrun::backend::cuda {
namespace {

constexpr std::int64_t run_bytes = 16;
constexpr std::int64_t fewest_threads = 128;
constexpr std::int64_t longest_row = std::int64_t{1} << 30;
/// A row stays on one multiprocessor, so a few very long ones are left to formulas, which spread them.
constexpr std::int64_t long_row = std::int64_t{1} << 18;
constexpr std::int64_t few_rows = 64;

struct Search {
  Type type = Type::f32;
  ir::Extent rows;
  ir::Extent length;
  bool smallest = false;
  bool last = false;

  std::int64_t typical_runs() const {
    return std::max<std::int64_t>(
        ceil_div(length * static_cast<std::int64_t>(size_of(type)), run_bytes).typical(), 1);
  }
};

std::optional<Search> as_search(const ir::Graph& graph, const ir::Node& node) {
  const auto* call = node.as<ir::Call>();
  if (call == nullptr || call->layer != "position" || node.inputs.size() != 1) return std::nullopt;
  const ir::Value& x = graph.values[node.inputs[0]];
  if (x.type != Type::f32 && x.type != Type::f16 && x.type != Type::bf16) return std::nullopt;
  const auto axis = x.shape.begin() + std::get<ir::Extent>(call->attributes.at("axis")).value();
  if (ir::volume({axis + 1, x.shape.end()}) != 1) return std::nullopt;
  const ir::Extent rows = ir::volume({x.shape.begin(), axis});
  if (axis->bounds().max > longest_row || (axis->typical() > long_row && rows.typical() < few_rows))
    return std::nullopt;
  const auto flag = [&](const char* name) { return std::get<bool>(call->attributes.at(name)); };
  return Search{x.type, rows, *axis, flag("smallest"), flag("last")};
}

struct Team {
  std::int64_t members = 1;
  /// The runs that each loads at a time.
  std::int64_t own = 1;

  std::int64_t block_threads() const { return std::max(members, fewest_threads); }
  bool operator==(const Team&) const = default;
};

/// Few rows want many threads, and many rows want several loads in flight for each thread.
std::vector<Team> propose_teams(std::int64_t runs) {
  std::vector<Team> teams;
  for (const Team& most : {Team{1024, 1}, Team{512, 4}, Team{32, 4}}) {
    const auto wanted = static_cast<std::uint64_t>((runs + most.own - 1) / most.own);
    const std::int64_t members = std::min(static_cast<std::int64_t>(std::bit_ceil(wanted)), most.members);
    const Team team{members, std::min((runs + members - 1) / members, most.own)};
    if (std::ranges::count(teams, team) == 0) teams.push_back(team);
  }
  return teams;
}

double estimate_us(const Search& search, const Team& team, const Target& target) {
  constexpr double round_trip_us = 0.4;
  const auto runs = static_cast<double>(search.typical_runs());
  const auto own = static_cast<double>(team.own);
  const double memory_us =
      static_cast<double>(search.rows.typical()) * runs * run_bytes / target.limits.bytes_per_us;
  const double trips = runs / (static_cast<double>(team.members) * own);
  return target.limits.launch_us + (memory_us * (1 + (0.5 / own))) + (trips * round_trip_us);
}

Tactic make_tactic(const Search& search, const Team& team, const Target& target) {
  const std::string source = fmt::format(R"(#include "kernels/position.cuh"
extern "C" __global__ void __launch_bounds__({1}) kernel(const {0}* x, i64* y, i64 rows, int length) {{
  find_positions<{0}, {1}, {2}, {3}, {4}, {5}>(x, y, rows, length);
}}
)",
                                         to_string(search.type), team.block_threads(), team.members, team.own,
                                         search.smallest, search.last);
  const auto bind = [source, search, team](const Bindings& bindings, Stream& stream) -> Launch {
    const std::int64_t rows = search.rows.at(bindings.dims);
    if (rows == 0) return [] {};
    const std::int64_t blocks = ((rows * team.members) + team.block_threads() - 1) / team.block_threads();
    Arguments arguments;
    arguments.add(bindings.inputs[0]).add(bindings.outputs[0]).add(rows);
    arguments.add(static_cast<int>(search.length.at(bindings.dims)));
    return bind_kernel(stream, source,
                       {.grid = {static_cast<unsigned>(blocks), 1, 1},
                        .threads = static_cast<unsigned>(team.block_threads())},
                       std::move(arguments));
  };
  return {.provider = "netrun",
          .name = fmt::format("position_team{}_own{}", team.members, team.own),
          .estimated_us = estimate_us(search, team, target),
          .sources = {source},
          .bind = bind,
          .is_general = true};
}

}  // namespace

bool is_row_position(const ir::Graph& graph, const ir::Node& node) {
  return as_search(graph, node) && ir::constant_of(graph, node.inputs[0]) == nullptr;
}

std::vector<Tactic> offer_position(const Step& step, const Target& target) {
  const std::vector<ir::Node>& nodes = step.region.nodes;
  const std::optional<Search> search = nodes.size() == 1 ? as_search(step.region, nodes[0]) : std::nullopt;
  if (!search) return {};
  std::vector<Tactic> tactics;
  for (const Team& team : propose_teams(search->typical_runs()))
    tactics.push_back(make_tactic(*search, team, target));
  return tactics;
}

}  // namespace netrun::backend::cuda
