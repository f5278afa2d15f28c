#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "backend/cuda/codegen/emitter.h"
#include "backend/cuda/codegen/scalars.h"
#include "backend/cuda/hopper/fused_code.h"
#include "backend/cuda/hopper/occupancy.h"
#include "backend/cuda/providers.h"
#include "backend/cuda/rows/program.h"
#include "backend/floor.h"
#include "ir/analysis.h"

namespace netrun::backend::cuda {
namespace {

using ir::Symbol;

constexpr int warp_threads = 32;
constexpr int fewest_threads = 128;
constexpr int most_threads = 512;
constexpr std::int64_t widest_access = 16;
constexpr std::int64_t most_lanes = 8;
/// A thread's batch of loads has at most so many elements.
constexpr std::int64_t batch_elements = 32;
constexpr std::int64_t longest_batch = 16;
constexpr std::size_t most_teams = 4;

/// The most neighbours on `index` that one access can take.
std::int64_t lanes_on(const Symbol& index, std::size_t element_bytes) {
  const std::int64_t extent = index.extent().value();
  return std::min({extent & -extent, most_lanes, widest_access / static_cast<std::int64_t>(element_bytes)});
}

/// A pass as the lambdas that `kernels/rows.cuh` calls for each place.
struct PassCode {
  std::int64_t lanes = 1;
  std::int64_t places = 1;
  std::string compute;
  std::string store;
  double instructions = 0;

  std::int64_t rounds(int members) const { return ceil_div(places, members); }
  std::int64_t batches(int members) const {
    return ceil_div(rounds(members), std::min(batch_elements / lanes, longest_batch));
  }
  std::int64_t batch(int members) const { return ceil_div(rounds(members), batches(members)); }
};

/// What all teams of one step share.
class RowCode {
 public:
  explicit RowCode(const RowProgram& program) : program_(program) {
    const ir::Graph& graph = program.graph;
    const ir::Uses uses(graph);
    for (ir::ValueId id = 0; id < std::ssize(graph.values); ++id) {
      operands_.push_back({fmt::format("tensor{}", id), graph.values[id]});
      if (uses.producer(id) >= 0 && !uses.is_output(id) && ir::constant_of(graph, id) == nullptr) continue;
      parameters.push_back(fmt::format("{}* tensor{}", storage_name(graph.values[id].type), id));
      addresses.push_back(address_of(graph, id, constants));
    }
    // The first input is the one that is normalized, as a rule.
    element_bytes = size_of(graph.values[graph.outputs[0].value].type);
    if (!graph.inputs.empty())
      element_bytes = std::min(element_bytes, size_of(graph.values[graph.inputs[0].value].type));
    row_lanes = program.lies_across ? lanes_on(program.rows.back(), element_bytes) : 1;
    rows = ir::volume(ir::shape_of(program.rows)).value() / row_lanes;
    for (const RowProgram::Statistic& statistic : program.statistics) {
      passes.push_back(write(statistic.terms, nullptr));
      operands_.push_back({"", {.type = statistic.result->type}});
    }
    passes.push_back(write(program.elements, program.destination));
  }

  std::vector<std::string> parameters;
  std::vector<Address> addresses;
  std::vector<Packing> constants;
  std::size_t element_bytes = 0;
  /// A thread takes `row_lanes` neighbouring rows, which count as one of `rows`.
  std::int64_t row_lanes = 1;
  std::int64_t rows = 0;
  /// The statistics', and then the elements'.
  std::vector<PassCode> passes;

 private:
  PassCode write(const RowPass& pass, const ir::Expr& destination) const {
    const std::int64_t own_lanes =
        !program_.lies_across && pass.is_contiguous ? lanes_on(pass.indices.back(), element_bytes) : 1;
    PassCode code{.lanes = own_lanes * row_lanes,
                  .places = ir::volume(ir::shape_of(pass.indices)).value() / own_lanes};
    const Symbol row = Symbol::index("row", rows);
    const Symbol place = Symbol::index("place", code.places);
    const Symbol lane = Symbol::index("lane", code.lanes);
    ir::Substitution at;
    const auto spread = [&](const std::vector<Symbol>& indices, const Symbol& number, std::int64_t lanes) {
      ir::Shape shape = ir::shape_of(indices);
      if (lanes > 1) shape.back() = floor_div(shape.back(), lanes);
      ir::Shape subscripts = ir::unravel(number, shape);
      if (lanes > 1) subscripts.back() = subscripts.back() * lanes + lane;
      for (std::size_t axis = 0; axis < indices.size(); ++axis) at.emplace(indices[axis], subscripts[axis]);
    };
    spread(program_.rows, row, row_lanes);
    spread(pass.indices, place, own_lanes);
    const auto prepare = [&](Emitter& emitter) {
      for (const Symbol& symbol : {row, place}) emitter.bind(symbol, symbol.name());
      for (std::size_t nth = 0; nth < passes.size(); ++nth)
        emitter.provide(program_.statistics[nth].result, fmt::format("statistic{}", nth));
    };

    Emitter computing(operands_, lane);
    prepare(computing);
    const std::string result = computing.compute(ir::substitute(pass.body, at));
    code.compute = fmt::format("[&](u32 place) {{\n{}  return {};\n}}", computing.code(), result);
    code.instructions = computing.work().instructions;
    if (!destination) return code;
    Emitter storing(operands_, lane);
    prepare(storing);
    storing.store(operands_[destination->operand], ir::substitute(*ir::static_subscripts(destination), at),
                  "values");
    code.store = fmt::format("[&](u32 place, const auto& values) {{\n{}}}", storing.code());
    return code;
  }

  const RowProgram& program_;
  std::vector<Operand> operands_;
};

struct Team {
  int members = 1;
  int stride = 1;
  double estimated_us = 0;

  int threads() const { return std::max(members * stride, fewest_threads); }
  std::int64_t blocks(const RowCode& code) const { return ceil_div(code.rows, threads() / members); }
};

/// How many elements of a row lie side by side. A group of channels that are last has only a few.
std::int64_t run_length(const RowProgram& program) {
  const std::vector<Symbol>& indices = program.elements.indices;
  const bool is_dense = program.graph.values[program.graph.outputs[0].value].layout.order.empty();
  return program.lies_across
             ? 1
             : (is_dense ? ir::volume(ir::shape_of(indices)) : indices.back().extent()).value();
}

/// How many times the cache moves each byte: for the lines that a request uses only a part of, and for a row
/// that is too long to stay in registers.
double cache_traffic(const RowProgram& program, const RowCode& code, const Team& team) {
  constexpr double efficient_bytes = 128;
  const std::int64_t neighbours =
      team.stride * code.row_lanes * std::min(run_length(program), team.members * code.passes.back().lanes);
  const double passes =
      code.passes.back().batches(team.members) > 1 ? static_cast<double>(code.passes.size()) : 1;
  return std::max(1.0, efficient_bytes / static_cast<double>(neighbours * code.element_bytes)) *
         (1 + passes) / 2;
}

/// With the rates of `codegen/cost.cpp`, so that it can be compared with the steps that it replaces.
double estimate_us(const RowProgram& program, const RowCode& code, const Team& team, const Target& target) {
  constexpr double bytes_per_clock = 48;
  constexpr double round_trip_us = 0.3;
  constexpr double exchange_us = 0.08;
  constexpr double resident_threads = 1024;
  const double bytes = work_of(program.graph).bytes;
  const auto blocks = static_cast<double>(team.blocks(code));
  const double own_blocks = std::ceil(blocks / target.multiprocessors);
  const double own_threads = own_blocks * team.threads();
  double instructions = 0;
  double latency_us = 0;
  for (const PassCode& pass : code.passes) {
    instructions += (pass.instructions + static_cast<double>(pass.lanes)) *
                        static_cast<double>(pass.rounds(team.members)) +
                    30;
    latency_us += round_trip_us * static_cast<double>(pass.batches(team.members) - 1) +
                  exchange_us * (team.members * team.stride > warp_threads ? 3 : 1);
  }
  // Rows that are under way in their thousands push each other out of L2 between passes.
  const double open_bytes = bytes * std::min(1.0, resident_threads / own_threads);
  const double trips = 2 * open_bytes > static_cast<double>(target.l2_bytes)
                           ? static_cast<double>(1 + code.passes.size()) / 2
                           : 1;
  const double memory_us = trips * bytes / target.limits.bytes_per_us /
                           (2 * bytes < static_cast<double>(target.l2_bytes) ? 1.5 : 1);
  const double cache_us =
      bytes * cache_traffic(program, code, team) * own_blocks / blocks / bytes_per_clock / clocks_per_us;
  const double issue_us =
      2 * instructions * own_threads * target.multiprocessors / target.limits.scalar_operations_per_us;
  latency_us = std::ceil(own_threads / resident_threads) *
               (latency_us + round_trip_us + 2 * instructions / clocks_per_us);
  double powers = 0;
  for (const double us : {memory_us, cache_us, issue_us, latency_us - round_trip_us})
    powers += std::pow(us, 4);
  return target.limits.launch_us + std::pow(powers, 0.25);
}

/// The best first.
std::vector<Team> teams_for(const RowProgram& program, const RowCode& code, const Target& target) {
  std::vector<Team> teams;
  const bool is_scattered = run_length(program) < ir::volume(ir::shape_of(program.elements.indices)).value();
  for (int stride = 1; stride <= (is_scattered ? warp_threads : 1) && stride < 2 * code.rows; stride *= 2) {
    for (int members = 1; members * stride <= most_threads && members < 2 * code.passes.back().places;
         members *= 2) {
      teams.push_back({members, stride, estimate_us(program, code, {members, stride}, target)});
    }
  }
  std::ranges::stable_sort(teams, {}, &Team::estimated_us);
  teams.resize(std::min(teams.size(), most_teams));
  return teams;
}

std::string kernel_source(const RowProgram& program, const RowCode& code, const Team& team) {
  std::string passes;
  for (std::size_t nth = 0; nth < program.statistics.size(); ++nth) {
    const ir::Op reduction = program.statistics[nth].reduction;
    const Type type = program.statistics[nth].result->type;
    const PassCode& pass = code.passes[nth];
    Emitter constant({}, Symbol::index("lane", 1));
    const std::string identity = constant.compute(identity_of(reduction, type));
    passes += fmt::format(
        "const auto statistic{} = Team::reduce<{}, {}, {}>([] {{\n{}  return {}[0];\n}}(), {},\n"
        "[]({} a, {} b) -> {} {{ return {}; }});\n",
        nth, pass.places, pass.batch(team.members), !program.lies_across, constant.code(), identity,
        pass.compute, compute_name(type), compute_name(type), compute_name(type),
        operation_text(ir::combining_op(reduction), type, std::vector<std::string>{"a", "b"}));
  }
  const PassCode& last = code.passes.back();
  return fmt::format(R"(#include "kernels/rows.cuh"
extern "C" __global__ void __launch_bounds__({0}) kernel({1}) {{
using Team = RowTeam<{2}, {3}, {0}, {4}>;
allow_next_step();
const u32 row = Team::row();
wait_for_previous_step();
{5}Team::finish<{6}, {7}>({8}, {9});
}}
)",
                     team.threads(), fmt::join(code.parameters, ", "), team.members, team.stride, code.rows,
                     passes, last.places, last.batch(team.members), last.compute, last.store);
}

Tactic make_tactic(const RowProgram& program, const RowCode& code, const Team& team) {
  const std::string source = kernel_source(program, code, team);
  const LaunchShape shape{.grid = {static_cast<unsigned>(team.blocks(code)), 1, 1},
                          .threads = static_cast<unsigned>(team.threads())};
  return {.provider = "netrun",
          .name = fmt::format("rows_team{}{}", team.members,
                              team.stride > 1 ? fmt::format("_across{}", team.stride) : ""),
          .estimated_us = team.estimated_us,
          .constants = code.constants,
          .sources = {source},
          .bind = [source, shape, addresses = code.addresses](const Bindings& bindings, Stream& stream) {
            Arguments arguments;
            for (const Address& address : addresses) arguments.add(address.in(bindings));
            return bind_kernel(stream, source, shape, std::move(arguments));
          }};
}

}  // namespace

std::vector<Tactic> offer_rows(const Step& step, const Target& target) {
  const std::optional<RowProgram> program = step.is_general() ? std::nullopt : as_row_program(step.region);
  if (!program) return {};
  const RowCode code(*program);
  std::vector<Tactic> tactics;
  for (const Team& team : teams_for(*program, code, target))
    tactics.push_back(make_tactic(*program, code, team));
  return tactics;
}

}  // namespace netrun::backend::cuda
