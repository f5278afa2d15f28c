#pragma once

#include <map>
#include <memory>
#include <vector>

#include "backend/control/control.h"
#include "backend/fitting.h"

namespace netrun::backend {

/// What it costs to wait for the device and to start it again.
inline constexpr double wait_us = 15;

/// One way to run the body of a branch or a loop. Its constants are not loaded.
class Body {
 public:
  /// `graph` is what `plan` was lowered from.
  Body(std::shared_ptr<const ir::Graph> graph, Plan plan)
      : graph_(std::move(graph)), fitter_(std::move(plan)) {}

  /// General if the step that holds it is.
  const Plan& plan() const { return *fitter_.general(); }
  /// The plan for one shape. Throws an `Error` if the body refuses that shape.
  std::shared_ptr<const Plan> at(const ir::Dims& dims) const;

 private:
  std::shared_ptr<const ir::Graph> graph_;
  Fitter fitter_;
};

/// Plans for a body of `step`, by the cost model: the best, then up to `variants` that differ in the
/// costliest step, and last one that needs no library.
std::vector<Body> plan_body(const Step& step, ir::Graph body, const BodyPlanner& planner, int variants);

/// Completes the tactic of a step that holds `bodies`. `resize` gives its name, workspace and `bind` at a
/// shape.
Tactic with_sizes(Tactic tactic, const Step& step, std::vector<Body> bodies,
                  std::function<Tactic(const ir::Dims&)> resize);

/// Makes a plan's code and constants the tactic's, and its provider too if that is a library. Returns the
/// plan's estimate.
double include_plan(Tactic& tactic, const Plan& plan);

/// A short name for a plan's choices.
std::string name_of(const Plan& plan);

/// Launches that are recorded when first needed.
class Replay {
 public:
  Replay(Stream& stream, std::vector<Launch> launches) : stream_(&stream), launches_(std::move(launches)) {}

  void enqueue();

 private:
  Stream* stream_;
  std::vector<Launch> launches_;
  std::unique_ptr<Recording> recording_;
};

/// A plan that runs inside a step, on addresses that the step gives it.
class Routine {
 public:
  /// `constants` are those of the plan's tactics, in order; it takes as many as they need off the front.
  Routine(std::shared_ptr<const Plan> plan, std::span<void* const>& constants, void* arena,
          const Bindings& outer, Stream& stream);

  /// One pass over the plan. A step is bound again only for addresses that are new to it. The launches refer
  /// to this object.
  std::vector<Launch> bind(std::span<void* const> inputs, std::span<void* const> outputs);

 private:
  std::shared_ptr<const Plan> plan_;
  std::byte* arena_;
  Stream* stream_;
  /// For each step, all but the addresses of its ports.
  std::vector<Bindings> bindings_;
  std::vector<std::map<std::vector<void*>, Launch>> launches_;
};

}  // namespace netrun::backend
