#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "backend/cuda/address.h"
#include "backend/cuda/codegen/emitter.h"
#include "backend/cuda/codegen/scalars.h"
#include "backend/cuda/family.h"
#include "backend/cuda/occupancy.h"
#include "backend/cuda/providers.h"
#include "backend/cuda/rows/program.h"
#include "backend/fitting.h"
#include "backend/floor.h"
#include "ir/analysis.h"

namespace netrun::backend::cuda {
namespace {

using ir::Symbol;

constexpr int fewest_threads = 128;
constexpr int most_threads = 512;
constexpr std::int64_t widest_access = 16;
constexpr std::int64_t most_lanes = 8;
/// A thread's batch of loads has at most so many elements.
constexpr std::int64_t batch_elements = 32;
constexpr std::int64_t longest_batch = 16;
/// Of one block, and as many again of a cluster.
constexpr std::size_t most_teams = 4;
constexpr int largest_cluster = 8;

/// The most neighbours on `index` that one access can take.
std::int64_t lanes_on(const Symbol& index, std::size_t element_bytes) {
  std::int64_t lanes = std::min(most_lanes, widest_access / static_cast<std::int64_t>(element_bytes));
  while (floor_div(index.extent(), lanes) * lanes != index.extent()) lanes /= 2;
  return lanes;
}

/// A pass as the lambdas that `kernels/rows.cuh` calls for each place.
struct PassCode {
  std::int64_t lanes = 1;
  ir::Extent places = 1;
  std::string place_count;
  std::string compute;
  std::string store;
  double instructions = 0;

  /// For a member that has `rounds` places.
  std::int64_t batch_for(std::int64_t rounds) const {
    return ceil_div(rounds, ceil_div(rounds, std::min(batch_elements / lanes, longest_batch)));
  }
};

/// What all teams of one step share.
class RowCode {
 public:
  explicit RowCode(RowProgram found) : program(std::move(found)) {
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
    rows = floor_div(ir::volume(ir::shape_of(program.rows)), row_lanes);
    row_count = count_of(rows);
    for (const RowProgram::Statistic& statistic : program.statistics) {
      passes.push_back(write(statistic.terms, nullptr));
      operands_.push_back({"", {.type = statistic.result->type}});
    }
    passes.push_back(write(program.elements, program.destination));
    if (sizes.count() > 0)
      parameters.push_back(fmt::format("const __grid_constant__ Vector<Size, {}> sizes", sizes.count()));
  }

  RowProgram program;
  SizeTable sizes;
  std::vector<std::string> parameters;
  std::vector<Address> addresses;
  std::vector<Packing> constants;
  std::size_t element_bytes = 0;
  /// A thread takes `row_lanes` neighbouring rows, which count as one of `rows`.
  std::int64_t row_lanes = 1;
  ir::Extent rows = 0;
  std::string row_count;
  /// The statistics', and then the elements'.
  std::vector<PassCode> passes;

 private:
  std::string count_of(const ir::Extent& extent) {
    return extent.constant() ? std::to_string(extent.value())
                             : fmt::format("u32({}.value)", sizes.name_of(extent));
  }

  PassCode write(const RowPass& pass, const ir::Expr& destination) {
    const std::int64_t own_lanes =
        !program.lies_across && pass.is_contiguous ? lanes_on(pass.indices.back(), element_bytes) : 1;
    PassCode code{.lanes = own_lanes * row_lanes,
                  .places = floor_div(ir::volume(ir::shape_of(pass.indices)), own_lanes)};
    code.place_count = count_of(code.places);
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
    spread(program.rows, row, row_lanes);
    spread(pass.indices, place, own_lanes);
    const auto prepare = [&](Emitter& emitter) {
      for (const Symbol& symbol : {row, place}) emitter.bind(symbol, symbol.name());
      for (std::size_t nth = 0; nth < passes.size(); ++nth)
        emitter.provide(program.statistics[nth].result, fmt::format("statistic{}", nth));
    };

    Emitter computing(operands_, lane, &sizes);
    prepare(computing);
    const std::string result = computing.compute(ir::substitute(pass.body, at));
    code.compute = fmt::format("[&](u32 place) {{\n{}  return {};\n}}", computing.code(), result);
    code.instructions = computing.work().instructions;
    if (!destination) return code;
    Emitter storing(operands_, lane, &sizes);
    prepare(storing);
    storing.store(operands_[destination->operand], ir::substitute(*ir::static_subscripts(destination), at),
                  "values");
    code.store = fmt::format("[&](u32 place, const auto& values) {{\n{}}}", storing.code());
    return code;
  }

  std::vector<Operand> operands_;
};

/// The numbers of one shape.
struct SizedRows {
  std::int64_t rows = 0;
  /// By pass.
  std::vector<std::int64_t> places;
  /// How many elements of a row lie side by side. A group of channels that are last has only a few.
  std::int64_t run_length = 1;
  bool is_scattered = false;
  double bytes = 0;
};

struct Team {
  int members = 1;
  int stride = 1;
  /// So many blocks have `members` each.
  int cluster = 1;
  /// By pass, how many places a member takes at once.
  std::vector<std::int64_t> batch;
  double estimated_us = 0;

  std::string name() const {
    return fmt::format("rows_team{}{}{}", members, cluster > 1 ? fmt::format("x{}", cluster) : "",
                       stride > 1 ? fmt::format("_across{}", stride) : "");
  }
  int all_members() const { return members * cluster; }
  int threads() const { return std::max(members * stride, fewest_threads); }
  std::int64_t blocks(const SizedRows& sized) const {
    return ceil_div(sized.rows, threads() / members) * cluster;
  }
  std::int64_t batches(const SizedRows& sized, std::size_t pass) const {
    return ceil_div(sized.places[pass], batch[pass] * all_members());
  }
};

ir::Extent run_length(const RowProgram& program) {
  const std::vector<Symbol>& indices = program.elements.indices;
  const bool is_dense = program.graph.values[program.graph.outputs[0].value].layout.order.empty();
  if (program.lies_across) return 1;
  return is_dense ? ir::volume(ir::shape_of(indices)) : indices.back().extent();
}

/// How many times the cache moves each byte: for the lines that a request uses only a part of, and for a row
/// that is too long to stay in registers.
double cache_traffic(const RowCode& code, const SizedRows& sized, const Team& team) {
  constexpr double efficient_bytes = 128;
  const std::int64_t neighbours =
      team.stride * code.row_lanes * std::min(sized.run_length, team.members * code.passes.back().lanes);
  const double passes =
      team.batches(sized, code.passes.size() - 1) > 1 ? static_cast<double>(code.passes.size()) : 1;
  return std::max(1.0, efficient_bytes / static_cast<double>(neighbours * code.element_bytes)) *
         (1 + passes) / 2;
}

/// With the rates of `codegen/cost.cpp`, so that it can be compared with the steps that it replaces.
double estimate_us(const RowCode& code, const SizedRows& sized, const Team& team, const Target& target) {
  constexpr double bytes_per_clock = 48;
  constexpr double round_trip_us = 0.3;
  constexpr double exchange_us = 0.08;
  constexpr double meeting_us = 0.4;
  // What waiting for each further block of a cluster adds.
  constexpr double waiting_share = 0.022;
  constexpr double resident_threads = 1024;
  const double bytes = sized.bytes;
  const auto blocks = static_cast<double>(team.blocks(sized));
  const double own_blocks = std::ceil(blocks / target.multiprocessors);
  const double own_threads = own_blocks * team.threads();
  double instructions = 0;
  double latency_us = 0;
  for (std::size_t nth = 0; nth < code.passes.size(); ++nth) {
    const PassCode& pass = code.passes[nth];
    const std::int64_t batches = team.batches(sized, nth);
    instructions += (pass.instructions + static_cast<double>(pass.lanes)) *
                        static_cast<double>(batches * team.batch[nth]) +
                    30;
    latency_us += round_trip_us * static_cast<double>(batches - 1) +
                  exchange_us * (team.members * team.stride > warp_size ? 3 : 1) +
                  (team.cluster > 1 ? meeting_us : 0);
  }
  // Rows that are under way in their thousands push each other out of L2 between passes.
  const double open_bytes = bytes * std::min(1.0, resident_threads / own_threads);
  const double trips = 2 * open_bytes > static_cast<double>(target.l2_bytes)
                           ? static_cast<double>(1 + code.passes.size()) / 2
                           : 1;
  const double memory_us = trips * bytes / target.limits.bytes_per_us /
                           (2 * bytes < static_cast<double>(target.l2_bytes) ? 1.5 : 1);
  const double cache_us =
      bytes * cache_traffic(code, sized, team) * own_blocks / blocks / bytes_per_clock / clocks_per_us;
  const double issue_us =
      2 * instructions * own_threads * target.multiprocessors / target.limits.scalar_operations_per_us;
  latency_us = std::ceil(own_threads / resident_threads) *
               (latency_us + round_trip_us + 2 * instructions / clocks_per_us);
  double powers = 0;
  for (const double us : {memory_us, cache_us, issue_us, latency_us - round_trip_us})
    powers += std::pow(us, 4);
  return target.limits.launch_us + std::pow(powers, 0.25) * (1 + waiting_share * (team.cluster - 1));
}

std::string kernel_source(const RowCode& code, const Team& team) {
  const RowProgram& program = code.program;
  const auto batch_and_whole = [&](std::size_t nth) {
    const std::optional<std::int64_t> places = code.passes[nth].places.constant();
    return fmt::format("{}, {}", team.batch[nth],
                       places && *places % (team.batch[nth] * team.all_members()) == 0);
  };
  std::string passes;
  for (std::size_t nth = 0; nth < program.statistics.size(); ++nth) {
    const ir::Op reduction = program.statistics[nth].reduction;
    const Type type = program.statistics[nth].result->type;
    const PassCode& pass = code.passes[nth];
    Emitter constant({}, Symbol::index("lane", 1));
    const std::string identity = constant.compute(identity_of(reduction, type));
    passes += fmt::format(
        "const auto statistic{} = Team::reduce<{}, {}>({}, [] {{\n{}  return {}[0];\n}}(), {},\n"
        "[]({} a, {} b) -> {} {{ return {}; }});\n",
        nth, batch_and_whole(nth), !program.lies_across, pass.place_count, constant.code(), identity,
        pass.compute, compute_name(type), compute_name(type), compute_name(type),
        operation_text(ir::combining_op(reduction), type, std::vector<std::string>{"a", "b"}));
  }
  const PassCode& last = code.passes.back();
  return fmt::format(R"(#include "kernels/rows.cuh"
extern "C" __global__ void __launch_bounds__({0}) kernel({1}) {{
using Team = RowTeam<{2}, {3}, {0}, {10}>;
allow_next_step();
Team::meet();
const u32 row = Team::row({4});
wait_for_previous_step();
{5}Team::finish<{6}>({4}, {7}, {8}, {9});
}}
)",
                     team.threads(), fmt::join(code.parameters, ", "), team.members, team.stride,
                     code.row_count, passes, batch_and_whole(code.passes.size() - 1), last.place_count,
                     last.compute, last.store, team.cluster);
}

struct RowFamily {
  RowCode code;
  Target target;
  /// Moved for each element of the result.
  double element_bytes = 0;
  std::vector<Packing> constants = code.constants;
  ir::Extent elements = ir::volume(ir::shape_of(code.program.elements.indices));
  ir::Extent run = run_length(code.program);

  std::optional<SizedRows> at(const ir::Dims& dims) const {
    SizedRows sized{.rows = code.rows.at(dims), .run_length = run.at(dims)};
    const std::int64_t length = elements.at(dims);
    if (sized.rows == 0 || length == 0) return std::nullopt;
    for (const PassCode& pass : code.passes) sized.places.push_back(pass.places.at(dims));
    sized.is_scattered = sized.run_length < length;
    sized.bytes = element_bytes * static_cast<double>(sized.rows * code.row_lanes * length);
    return sized;
  }

  /// A cluster has large blocks, and at least two places for each member.
  void add_teams(const SizedRows& sized, int cluster, std::vector<Team>& teams) const {
    for (int stride = 1; stride <= (sized.is_scattered ? warp_size : 1) && stride < 2 * sized.rows;
         stride *= 2) {
      for (int members = 1; members * stride <= most_threads && members < 2 * sized.places.back();
           members *= 2) {
        Team team{.members = members, .stride = stride, .cluster = cluster};
        if (cluster > 1 &&
            (members * stride < most_threads / 2 || sized.places.back() < 2 * team.all_members()))
          continue;
        for (std::size_t nth = 0; nth < code.passes.size(); ++nth)
          team.batch.push_back(code.passes[nth].batch_for(ceil_div(sized.places[nth], team.all_members())));
        team.estimated_us = estimate_us(code, sized, team, target);
        teams.push_back(std::move(team));
      }
    }
  }

  std::vector<Team> tilings(const SizedRows& sized) const {
    std::vector<Team> teams;
    std::vector<Team> clusters;
    add_teams(sized, 1, teams);
    for (int cluster = 2; target.is_hopper() && cluster <= largest_cluster; cluster *= 2)
      add_teams(sized, cluster, clusters);
    for (std::vector<Team>* kind : {&teams, &clusters}) {
      std::ranges::stable_sort(*kind, {}, &Team::estimated_us);
      kind->resize(std::min(kind->size(), most_teams));
    }
    teams.insert(teams.end(), clusters.begin(), clusters.end());
    std::ranges::stable_sort(teams, {}, &Team::estimated_us);
    return teams;
  }

  std::optional<Team> refit(Team team, const SizedRows& sized) const {
    team.estimated_us = estimate_us(code, sized, team, target);
    return team;
  }
  static bool fits_all(const Team& /*team*/) { return true; }
  std::string source(const Team& team) const { return kernel_source(code, team); }

  Launch bind(const SizedRows& sized, const Team& team, const std::string& text, const Bindings& bindings,
              Stream& stream) const {
    Arguments arguments;
    for (const Address& address : code.addresses) arguments.add(address.in(bindings));
    arguments.add(code.sizes.bytes(bindings.dims));
    const LaunchShape shape{.grid = {static_cast<unsigned>(team.blocks(sized)), 1, 1},
                            .threads = static_cast<unsigned>(team.threads()),
                            .cluster = static_cast<unsigned>(team.cluster)};
    return bind_kernel(stream, text, shape, std::move(arguments));
  }
};

}  // namespace

std::vector<Tactic> offer_rows(const Step& step, const Target& target) {
  std::optional<RowProgram> program = as_row_program(step.region);
  if (!program) return {};
  const ir::Extent volume = ir::volume(step.region.values[step.region.outputs[0].value].shape);
  const double bytes = work_of(typical_step(step).region).bytes;
  return offer_family(
      step.region, "rows",
      RowFamily{RowCode(*std::move(program)), target, bytes / static_cast<double>(volume.typical())});
}

}  // namespace netrun::backend::cuda
