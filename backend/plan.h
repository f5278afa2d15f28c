#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "backend/device.h"
#include "backend/memory_plan.h"
#include "ir/passes/passes.h"

namespace netrun::backend {

struct PlannedStep : Step {
  Tactic tactic;
  /// The tactic's constants on the device; empty on one that cannot run.
  std::vector<Buffer> constants;
};

/// How a network runs on one device at one shape. Immutable, and shared by its executions.
struct Plan {
  std::shared_ptr<Device> device;
  ir::Dims dims;
  /// The lowered graph. Its ports are the network's, each left with the one format that was chosen.
  ir::Graph graph;
  std::vector<PlannedStep> steps;
  MemoryPlan memory;
  /// What the packed constants take on the device; 0 on one that cannot run.
  std::size_t constant_bytes = 0;
  /// The general plan that this one was fitted from, if any. To be quick, a fitted plan has only the values
  /// and ports of its graph, and no regions: `general_plan.h` can fill them in.
  std::shared_ptr<const Plan> general{};
};

/// How a value with constant extents lies in memory, in TensorRT's terms.
struct Storage {
  std::vector<std::int64_t> strides;
  /// -1 if there is none.
  int vectorized_dim = -1;
  int components_per_element = 1;
  std::size_t bytes = 0;
};

Storage storage_of(const ir::Value& value);

/// The distinct places that a step came from, the one to blame first.
std::vector<ir::Location> locations_of(const Step& step);
/// Their lines, sorted and distinct.
std::vector<int> lines_of(const Step& step);
/// An error at the first of them.
Diagnostic diagnose(const Step& step, std::string message);

/// The type that a step's work is done on: that of its first call, otherwise that of its result.
Type precision_of(const Step& step);

}  // namespace netrun::backend
