#include "tests/random/trial/trial.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "backend/checking/random_inputs.h"
#include "backend/checking/reference.h"
#include "backend/checking/verify.h"
#include "backend/cpu/cpu.h"
#include "backend/cuda/gpu.h"
#include "backend/engine/engine.h"
#include "backend/engine/general_plans.h"
#include "backend/engine/planner.h"
#include "backend/running/poison.h"
#include "frontend/frontend.h"
#include "ir/evaluator.h"
#include "ir/verifier.h"
#include "tests/random/generator/shrinker.h"
#include "tests/scratch.h"

namespace netrun::testing::random {
namespace {

using namespace backend;

// A network then takes about 20 ms of a core on the CPU. On a GPU, compiling costs more than the reference.
constexpr std::int64_t cpu_elements = 12'000;
constexpr std::int64_t gpu_elements = 120'000;

ir::Dims random_dims(const ir::Graph& graph, std::mt19937_64& random) {
  ir::Dims dims;
  for (const ir::Dimension& dimension : graph.dimensions) {
    const auto [min, max] = dimension.symbol.range();
    const auto any = min + static_cast<std::int64_t>(random() % (max - min + 1));
    dims[dimension.symbol.name()] = std::array{min, max, any, any, any, any}[random() % 6];
  }
  return dims;
}

/// An engine would make and compile the general plans of all size classes, and one is enough here.
std::shared_ptr<const Plan> general_plan(const ir::Graph& graph, const ir::Dims& dims,
                                         const std::shared_ptr<Device>& device, const Options& options) {
  ConstantPool constants;
  const auto make = [&](ir::Graph lowered, const ir::Dims& typical) {
    return Planner(std::move(lowered), typical, device, options, constants).choose(false);
  };
  try {
    return std::make_shared<const Plan>(
        GeneralPlans(graph, *device, make, [](const ir::Dims&) { return std::nullopt; }).fit(dims));
  } catch (const ir::NotConstant&) {
    return nullptr;
  } catch (const Unsupported&) {
    return nullptr;
  }
}

/// Through an engine file, which must need no planning.
std::shared_ptr<const Plan> reloaded_plan(const ir::Graph& graph, const ir::Dims& dims,
                                          const std::shared_ptr<Device>& device, const Options& options) {
  const Scratch folder;
  const Engine built(graph, device, options);
  built.plan(dims);
  built.save(folder / "random.engine");
  Options strict = options;
  strict.on_warning = [](const Diagnostic& warning) { throw Error(warning); };
  return Engine(read_engine_file(folder / "random.engine"), device, strict).plan_to_verify(dims);
}

std::vector<Use> uses_of(const Plan& plan) {
  std::vector<Use> uses;
  for (std::size_t i = 0; const PlannedStep& step : plan.steps) {
    const Step& whole = plan.general ? plan.general->steps[i++] : step;
    uses.push_back({step.tactic.name, kind_of(step.tactic), precision_of(whole), whole.is_general()});
  }
  return uses;
}

std::optional<Failure> check_lowered(const ir::Graph& graph, const Plan& plan,
                                     std::span<const Tensor> inputs) {
  const ir::Graph lowered = plan.general ? ir::specialize(plan.general->graph, plan.dims) : plan.graph;
  ir::verify(lowered);
  const std::vector<Tensor> results = ir::evaluate(lowered, inputs);
  for (std::size_t i = 0;
       const auto& [tensor, tolerance] : network_reference(ir::specialize(graph, plan.dims), inputs)) {
    const Difference difference = compare(results[i++], tensor);
    if (!within(difference, tolerance))
      return Failure{Failure::Kind::output, describe(difference, tolerance)};
  }
  return std::nullopt;
}

/// Fills the arena and the outputs with NaN.
void spoil_memory(const Execution& execution) {
  const Plan& plan = execution.plan();
  const std::unique_ptr<Stream> stream = plan.device->create_stream();
  stream->fill(execution.buffers().arena.get(), poison, plan.memory.arena_bytes + allocation_slack);
  for (std::size_t port = 0; const Buffer& buffer : execution.buffers().outputs) {
    const std::size_t bytes = storage_of(plan.graph.values[plan.graph.outputs[port++].value]).bytes;
    stream->fill(buffer.get(), poison, bytes + allocation_slack);
  }
  for (std::size_t port = 0; const Buffer& buffer : execution.buffers().inputs) {
    const std::size_t bytes = storage_of(plan.graph.values[plan.graph.inputs[port++].value]).bytes;
    stream->fill(buffer.get() + bytes, poison, allocation_slack);
  }
  stream->synchronize();
}

std::vector<Tensor> run_in_spoilt_memory(Execution& execution, std::span<const Tensor> inputs) {
  const ir::Graph& graph = execution.plan().graph;
  for (std::size_t port = 0; port < inputs.size(); ++port) {
    const Tensor buffer =
        pack_with_poisoned_padding(inputs[port], graph.values[graph.inputs[port].value].layout);
    execution.set_raw_input(port, {buffer.data(), buffer.bytes()});
  }
  execution.throw_if_faulted();  // It waits for the execution's own stream, which has zeroed the memory.
  spoil_memory(execution);
  execution.run();
  std::vector<Tensor> outputs;
  for (std::size_t port = 0; port < graph.outputs.size(); ++port) outputs.push_back(execution.output(port));
  return outputs;
}

std::optional<Failure> check_run(const ir::Graph& graph, const std::shared_ptr<const Plan>& plan,
                                 std::span<const Tensor> inputs) {
  Execution execution(plan);
  const std::vector<Tensor> outputs = run_in_spoilt_memory(execution, inputs);
  spoil_memory(execution);
  const Verification report = verify(graph, execution, inputs);
  if (const std::vector<Diagnostic> failures = report.failures(); !failures.empty()) {
    const bool in_step =
        std::ranges::any_of(report.steps, [](const Finding& step) { return step.failure.has_value(); });
    return Failure{in_step ? Failure::Kind::step : Failure::Kind::output,
                   fmt::format("line {}: {}", failures.front().line, failures.front().message)};
  }
  // `verify` has last run a step at a time.
  for (std::size_t port = 0; port < outputs.size(); ++port) {
    const Difference difference = compare(outputs[port], execution.output(port));
    if (!within(difference, {})) {
      return Failure{Failure::Kind::bits, fmt::format("output '{}' changes from run to run: {}",
                                                      graph.outputs[port].name, describe(difference, {}))};
    }
  }
  return std::nullopt;
}

std::shared_ptr<const Plan> random_plan(const ir::Graph& graph, std::uint64_t seed, const Bench& bench) {
  std::mt19937_64 random(~seed);
  const auto device =
      with_random_tactics(bench.device, bench.planners[random() % bench.planners.size()], seed, bench.tamper);
  const bool wants_general = random() % 5 != 0 && !graph.dimensions.empty();
  const bool wants_file = random() % 6 == 0 && device->can_run();
  const ir::Dims dims = random_dims(graph, random);
  // Cached choices would overrule the random ones.
  const Options options{.providers = bench.providers, .timing_cache = ""};
  if (auto plan = wants_general ? general_plan(graph, dims, device, options) : nullptr) return plan;
  return wants_file ? reloaded_plan(graph, dims, device, options) : Engine(graph, device, options).plan(dims);
}

void run_trial(const ir::Graph& graph, std::uint64_t seed, const Bench& bench, Outcome& outcome) {
  const std::shared_ptr<const Plan> plan = random_plan(graph, seed, bench);
  outcome.dims = plan->dims;
  outcome.steps = uses_of(*plan);
  const std::vector<Tensor> inputs = random_inputs(ir::specialize(graph, plan->dims), seed);
  if (bench.compiles) compile_plan(plan->general ? *plan->general : *plan, {});
  outcome.failure =
      bench.device->can_run() ? check_run(graph, plan, inputs) : check_lowered(graph, *plan, inputs);
}

}  // namespace

Bench open_bench(const std::string& device) {
  if (device == "cpu") {
    const std::shared_ptr<Device> processor = cpu::open_device();
    return {.device = processor, .planners = {processor}, .most_elements = cpu_elements};
  }
  Bench bench{.device = device == "cuda" ? cuda::open_device(0) : cuda::open_target(device),
              .most_elements = gpu_elements};
  bench.planners = {bench.device, bench.device};
  if (bench.device->target() != "sm_90") return bench;
  for (const int multiprocessors : {2, 3, 5, 16}) {
    cuda::Target target = cuda::typical_target("sm_90");
    target.multiprocessors = multiprocessors;
    bench.planners.push_back(cuda::open_target(target));
  }
  return bench;
}

Outcome try_script(const std::string& script, std::uint64_t seed, const Bench& bench) {
  Outcome outcome;
  std::optional<ir::Graph> graph;
  try {
    graph = frontend::compile_string(script, {.seed = seed}).graph;
    run_trial(*graph, seed, bench, outcome);
  } catch (const std::exception& error) {
    outcome.failure = {graph ? Failure::Kind::exception : Failure::Kind::refused, error.what()};
  }
  return outcome;
}

std::vector<Use> foresee_steps(const std::string& script, std::uint64_t seed, Bench bench) {
  if (bench.device->ordinal()) bench.device = cuda::open_target(bench.device->target());
  return uses_of(*random_plan(frontend::compile_string(script, {.seed = seed}).graph, seed, bench));
}

std::string shrink_failure(std::uint64_t seed, const Failure& failure, const Bench& bench, int most_tries) {
  const auto still_fails = [&](const std::string& script) {
    const std::optional<Failure> found = try_script(script, seed, bench).failure;
    return found && found->kind == failure.kind;
  };
  const std::string script =
      write_script(shrink(random_recipe(seed, bench.most_elements), still_fails, most_tries));
  return failure.kind == Failure::Kind::refused ? script : shorten(script, still_fails);
}

}  // namespace netrun::testing::random
