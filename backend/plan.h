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
  /// and ports of its graph, and no regions: `fitting.h` can fill them in.
  std::shared_ptr<const Plan> general{};

  /// The plan that has this one's nodes and regions.
  const Plan& origin() const { return general ? *general : *this; }
};

/// Binds a general step only to learn whether its library accepts it, with `stand_in` for every address.
/// Passes `Unsupported` on.
void try_library(const PlannedStep& step, void* stand_in, Stream& stream);

/// Whether an output updates the input at this position.
bool is_aliased(const ir::Graph& graph, std::size_t input);

/// The distinct places that a step came from, the one to blame first.
std::vector<ir::Location> locations_of(const Step& step);
/// Their lines, sorted and distinct.
std::vector<int> lines_of(const Step& step);
/// An error at the first of them.
Diagnostic diagnose(const Step& step, std::string message);

/// The type that a step's work is done on: that of its first product's operands, otherwise of its first
/// call's result, otherwise of its own.
Type precision_of(const Step& step);

}  // namespace netrun::backend
