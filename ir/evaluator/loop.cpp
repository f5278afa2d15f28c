#include "ir/evaluator/loop.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <optional>
#include <set>

namespace netrun::ir::evaluator {
namespace {

using Kind = Scalar::Kind;

// Rough costs in processor cycles, which only have to rank loops.
constexpr double instruction_cycles = 30;
constexpr double run_cycles = 8;
constexpr double vector_lane_cycles = 0.4;
constexpr double scalar_lane_cycles = 1;
constexpr double cache_line_cycles = 4;
constexpr std::int64_t elements_per_cache_line = 16;

bool is_access(const Scalar& scalar) { return scalar.kind == Kind::load || scalar.kind == Kind::store; }

class Scheduler {
 public:
  explicit Scheduler(const Dag& dag) : dag_(dag), best_(dag.levels.size()) {}

  const Schedule& best(int level) {
    std::optional<Schedule>& best = best_[level];
    if (best) return *best;
    const std::vector<Variable>& variables = dag_.levels[level].variables;
    best = costed(level, Loop(dag_, variables, 0));
    if (level == Dag::setup_level) return *best;
    for (const std::vector<Variable>& order : orders(variables)) {
      std::int64_t inner_lanes = 1;
      for (int across = 1; across <= std::ssize(order) && inner_lanes * 2 <= Loop::max_lanes; ++across) {
        Schedule candidate = costed(level, Loop(dag_, order, across));
        if (candidate.cycles() < best->cycles()) best = std::move(candidate);
        inner_lanes *= dag_.extents[order[order.size() - across]];
      }
    }
    return *best;
  }

 private:
  /// The order as written, and each order in which some load or store would walk through memory.
  std::set<std::vector<Variable>> orders(std::vector<Variable> variables) const {
    std::erase_if(variables, [&](Variable variable) { return dag_.extents[variable] == 1; });
    std::set<std::vector<Variable>> orders{variables};
    for (const Scalar& access : dag_.scalars) {
      if (!is_access(access) || !access.uses_any(variables)) continue;
      std::vector<Variable> order = variables;
      std::ranges::stable_sort(order, std::greater{}, [&](Variable variable) {
        const std::int64_t stride = std::abs(access.affine.coefficient(variable));
        return stride == 0 ? std::numeric_limits<std::int64_t>::max() : stride;
      });
      orders.insert(std::move(order));
    }
    return orders;
  }

  Schedule costed(int level, Loop loop) {
    Schedule result{.loop = std::move(loop), .row_cycles = instruction_cycles};
    for (const ScalarId id : dag_.levels[level].members) {
      const Scalar& scalar = dag_.scalars[id];
      const bool is_shared = level == Dag::output_level && result.loop.repeats(scalar);
      (is_shared ? result.shared_cycles : result.row_cycles) +=
          instruction_cycles + work_cycles(scalar, result.loop);
    }
    return result;
  }

  double work_cycles(const Scalar& scalar, const Loop& loop) {
    const bool varies = scalar.uses_any(loop.lane_variables());
    if (scalar.kind == Kind::reduce) {
      if (!varies) return best(scalar.level).cycles();
      const Loop serial(dag_, dag_.levels[scalar.level].variables, 0);
      return static_cast<double>(serial.rows()) * costed(scalar.level, loop).row_cycles;
    }
    if (!varies) return 0;
    if (!is_access(scalar) && scalar.kind != Kind::affine) {
      return loop.lanes() * (scalar.type == Type::f32 ? vector_lane_cycles : scalar_lane_cycles);
    }
    const Pattern run = loop.first_run(scalar.affine);
    double lane_cycles = run.stride == 0 || run.stride == 1 ? vector_lane_cycles : scalar_lane_cycles;
    if (is_access(scalar) && std::abs(run.stride) >= elements_per_cache_line) {
      // A scattered store must fetch its line as well as write it back.
      lane_cycles = cache_line_cycles * (scalar.kind == Kind::store ? 2 : 1);
    }
    return loop.lanes() * (lane_cycles + (run_cycles / run.length));
  }

  const Dag& dag_;
  std::vector<std::optional<Schedule>> best_;
};

}  // namespace

Loop::Loop(const Dag& dag, std::span<const Variable> order, int across)
    : lane_variables_(order.end() - across, order.end()) {
  for (; !order.empty(); order = order.first(order.size() - 1)) {
    Axis axis{.variable = order.back(), .extent = dag.extents[order.back()]};
    if (std::ssize(axes_) < across) axis.step = std::min<std::int64_t>(axis.extent, max_lanes / lanes_);
    axis.trips = (axis.extent + axis.step - 1) / axis.step;
    if (std::ssize(axes_) < across && axis.trips == 1) whole_variables_.push_back(axis.variable);
    lanes_ *= static_cast<int>(axis.step);
    rows_ *= axis.trips;
    axes_.push_back(axis);
  }
}

bool Loop::repeats(const Scalar& scalar) const {
  return std::ranges::all_of(scalar.variables, [&](Variable variable) {
    return std::ranges::count(whole_variables_, variable) > 0;
  });
}

int Loop::seek(std::int64_t row, std::vector<std::int64_t>& values) const {
  std::int64_t lanes = 1;
  for (const Axis& axis : axes_) {
    const std::int64_t value = row % axis.trips * axis.step;
    row /= axis.trips;
    values[axis.variable] = value;
    lanes *= std::min(axis.step, axis.extent - value);
  }
  return static_cast<int>(lanes);
}

Pattern Loop::first_run(const Affine& affine) const {
  Pattern run;
  for (const Axis& axis : std::span(axes_).first(lane_variables_.size())) {
    const std::int64_t coefficient = affine.coefficient(axis.variable);
    if (run.length == 1) run.stride = coefficient;
    if (coefficient != run.stride * run.length) break;
    run.length *= static_cast<int>(axis.step);
  }
  return run;
}

Pattern Loop::pattern(const Affine& affine) const {
  Pattern pattern = first_run(affine);
  for (int lane = 0; lane < lanes_; lane += pattern.length) {
    std::int64_t start = 0;
    std::int64_t position = lane;
    for (const Axis& axis : axes_) {
      start += position % axis.step * affine.coefficient(axis.variable);
      position /= axis.step;
    }
    pattern.starts.push_back(start);
  }
  return pattern;
}

std::vector<Schedule> schedule(const Dag& dag) {
  Scheduler scheduler(dag);
  std::vector<Schedule> schedules;
  schedules.reserve(dag.levels.size());
  for (int level = 0; level < std::ssize(dag.levels); ++level) schedules.push_back(scheduler.best(level));
  return schedules;
}

}  // namespace netrun::ir::evaluator
