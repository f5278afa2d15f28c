#include <algorithm>
#include <mutex>

#include "backend/control/routine.h"
#include "backend/engine/engine.h"
#include "backend/operands.h"
#include "backend/running/host_state.h"
#include "backend/running/memory.h"
#include "backend/running/recent.h"
#include "ir/control.h"
#include "ir/passes/control_flow.h"
#include "ir/printer.h"

namespace netrun::backend {
namespace {

/// How many sets of counts a stage stays bound for.
constexpr std::size_t most_bound = 256;

void add_constants(const ir::Graph& graph, std::vector<const void*>& addresses) {
  for (const ir::Node& node : graph.nodes) {
    if (const auto* constant = node.as<ir::Constant>()) addresses.push_back(constant->tensor.data());
    for (const auto& inner : ir::graphs_in(node)) add_constants(*inner, addresses);
  }
}

/// A stage's plans. The first counts get one of their own, which is all that a single run needs.
class StagePlans {
 public:
  StagePlans(const ir::Graph& body, std::shared_ptr<Device> device, Options options)
      : engine_(body, std::move(device), std::move(options)) {}

  Device& device() const { return *engine_.device(); }

  std::shared_ptr<const Plan> find(const ir::Dims& dims) {
    std::call_once(has_first_, [&] { first_ = dims; });
    return (dims == first_ ? engine_ : general()).plan(dims);
  }

  /// With plans for all counts, if its steps can serve them.
  const Engine& general() {
    std::call_once(is_general_, [&] { engine_.build_general(); });
    return engine_;
  }

 private:
  Engine engine_;
  std::once_flag has_first_;
  std::once_flag is_general_;
  ir::Dims first_;
};

/// Each plan of a network makes its stage anew, yet all of them should share its weights and its plans.
std::shared_ptr<StagePlans> plans_for(const ir::Graph& body, const BodyPlanner& planner) {
  using Key = std::tuple<ir::Symbol, std::string, std::vector<const void*>, std::vector<std::string>,
                         std::optional<std::size_t>>;
  static std::mutex mutex;
  static std::map<Key, std::weak_ptr<StagePlans>> shared;

  const auto& [providers, max_workspace] = planner.restrictions;
  const Options options{.providers = {providers.begin(), providers.end()}, .max_workspace = max_workspace};
  std::vector<const void*> addresses{&planner.device};
  add_constants(body, addresses);
  const Key key{body.dimensions.front().symbol, ir::fingerprint(body), addresses, options.providers,
                max_workspace};
  const std::scoped_lock lock(mutex);
  std::erase_if(shared, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<StagePlans> plans = shared[key].lock();
  if (!plans) {
    // The plan that holds the tactic owns the device, and only a bound tactic changes it.
    const std::shared_ptr<Device> device(std::shared_ptr<Device>(), const_cast<Device*>(&planner.device));
    shared[key] = plans = std::make_shared<StagePlans>(body, device, options);
  }
  return plans;
}

/// A stage on the addresses of one execution.
class BoundStage {
 public:
  BoundStage(ir::Stage stage, std::shared_ptr<StagePlans> plans, std::vector<void*> inputs, Bindings bindings,
             Stream& stream)
      : stage_(std::move(stage)),
        plans_(std::move(plans)),
        inputs_(std::move(inputs)),
        bindings_(std::move(bindings)),
        stream_(&stream) {
    stage_.extents = ir::to_shape(ir::values(stage_.extents, bindings_.dims));
  }

  void run() {
    std::vector<std::int64_t> counts;
    for (const void* count : std::span(inputs_).first(ir::count_inputs(stage_)))
      counts.push_back(fetch<std::int64_t>(*stream_, count));
    try {
      for (const auto& [name, value] : ir::stage_dims(stage_, counts)) bindings_.host->measured[name] = value;
      std::unique_ptr<Pass>* pass = passes_.find(counts);
      if (pass == nullptr) pass = &passes_.add(counts, bind(counts));
      (*pass)->replay.enqueue();
    } catch (const Error& error) {
      bindings_.host->report(error, bindings_.fault, *stream_);
    }
  }

 private:
  struct Pass {
    std::unique_ptr<Routine> routine;
    Replay replay;
  };

  /// The stream is idle, so what earlier passes held can go.
  std::unique_ptr<Pass> bind(std::span<const std::int64_t> counts) {
    const std::shared_ptr<const Plan> plan = plans_->find(ir::stage_dims(stage_, counts));
    const bool grows = !arena_ || plan->memory.arena_bytes > arena_bytes_;
    while (passes_.size() >= (grows ? 1 : most_bound)) passes_.take_oldest();
    if (grows) {
      arena_ = nullptr;
      // With room to spare, since the next counts may be a little higher.
      arena_bytes_ = plan->memory.arena_bytes + (plan->memory.arena_bytes / 4);
      arena_ = allocate_zeroed(plans_->device(), *stream_, arena_bytes_);
    }
    std::vector<void*> addresses;
    for (const PlannedStep& step : plan->steps) {
      for (const Buffer& constant : step.constants) addresses.push_back(constant.get());
    }
    std::span<void* const> constants = addresses;
    auto routine = std::make_unique<Routine>(plan, constants, arena_.get(), bindings_, *stream_);
    Replay replay(*stream_, routine->bind(std::span(inputs_).subspan(counts.size()), bindings_.outputs));
    return std::make_unique<Pass>(std::move(routine), std::move(replay));
  }

  ir::Stage stage_;
  std::shared_ptr<StagePlans> plans_;
  std::vector<void*> inputs_;
  Bindings bindings_;
  Stream* stream_;
  Buffer arena_;
  std::size_t arena_bytes_ = 0;
  Recent<std::vector<std::int64_t>, std::unique_ptr<Pass>> passes_;
};

void add_stage_code(const ir::Graph& graph, const BodyPlanner& planner, Binaries& binaries) {
  for (const ir::Node& node : graph.nodes) {
    if (const auto* stage = node.as<ir::Stage>()) {
      binaries.merge(plans_for(*stage->body, planner)->general().general_code());
    } else {
      for (const auto& inner : ir::graphs_in(node)) add_stage_code(*inner, planner, binaries);
    }
  }
}

}  // namespace

Binaries prepare_stages(const Plan& plan, const Restrictions& restrictions) {
  Binaries binaries;
  for (const PlannedStep& step : plan.steps)
    add_stage_code(step.region, {*plan.device, restrictions}, binaries);
  return binaries;
}

std::vector<Tactic> offer_stage(const Step& step, const ir::Node& node, const BodyPlanner& planner) {
  const ir::Stage& stage = *node.as<ir::Stage>();
  const Operands operands(step, node);
  const auto bind = [stage, operands, plans = plans_for(*stage.body, planner)](const Bindings& bindings,
                                                                               Stream& stream) -> Launch {
    const Launch run = std::bind_front(
        &BoundStage::run,
        std::make_shared<BoundStage>(stage, plans, operands.addresses(bindings), bindings, stream));
    return [run, &stream] { stream.interrupt(run); };
  };
  return {{.provider = "netrun",
           .name = "wait",
           .estimated_us = wait_us,
           .constants = operands.constants(),
           .bind = bind,
           .is_general = true}};
}

}  // namespace netrun::backend
