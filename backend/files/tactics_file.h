#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend/plan.h"

// docs/engines.md gives the format.

namespace netrun::backend {

struct TensorRecord {
  std::string type;
  std::vector<std::int64_t> strides;
  int vectorized_dim = -1;
  int components_per_element = 1;

  bool operator==(const TensorRecord&) const = default;
};

TensorRecord record_of(const ir::Value& value);

/// What a replay obeys or checks of one step. `location` is its place in the file.
struct StepRecord {
  std::string name;
  std::string provider;
  std::string tactic;
  std::optional<std::vector<TensorRecord>> inputs;
  std::optional<std::vector<TensorRecord>> outputs;
  ir::Location location;
};

struct PlanRecord {
  ir::Dims dims;
  /// It is for the size class of which `dims` is typical.
  bool is_general = false;
  /// The release of netrun that wrote it, if the file names one and it is not this one.
  std::string other_release;
  std::vector<StepRecord> steps;
  ir::Location location;
};

/// Throws a located `Error` for text that is malformed, newer, or for another target.
std::vector<PlanRecord> parse_tactics(const ir::Source& source, const std::string& target);

/// A plan with each step's time in microseconds; empty if it was not measured.
struct TimedPlan {
  const Plan* plan = nullptr;
  std::vector<double> measured_us;
};

/// The whole file, for people.
std::string format_tactics(std::span<const TimedPlan> plans, const std::string& target);
/// Only what a replay needs, which is the same for the same choices.
std::string format_choices(std::span<const std::shared_ptr<const Plan>> plans, const std::string& target);

}  // namespace netrun::backend
