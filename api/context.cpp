#include <netrun/engine.h>

#include <algorithm>

#include "api/describe.h"
#include "api/port_files.h"
#include "api/ports.h"
#include "api/state.h"
#include "backend/execution.h"

namespace netrun {
namespace {

std::int64_t batch_of(const ir::Graph& graph, const Dims& dims) {
  for (const ir::Dimension& dimension : graph.dimensions) {
    const auto leads = [&](const ir::Port& port) {
      const ir::Shape& shape = graph.values[port.value].shape;
      return !shape.empty() && shape.front() == ir::Extent(dimension.symbol);
    };
    if (std::all_of(graph.inputs.begin(), graph.inputs.end(), leads) &&
        std::all_of(graph.outputs.begin(), graph.outputs.end(), leads)) {
      return dims.at(dimension.symbol.name());
    }
  }
  return 1;
}

}  // namespace

struct Context::State {
  std::shared_ptr<const Engine::State> engine;
  /// Only for the latest shape, so that memory does not grow with the shapes that were run.
  std::optional<backend::Execution> execution;
  bool has_outputs = false;

  /// Readies `execution` for the inputs' shape, and returns them converted and in the order of the ports.
  std::vector<Tensor> admit(const Tensors& inputs, const Dims& given) {
    has_outputs = false;
    const Tensors converted = api::convert_inputs(engine->graph(), inputs);
    const Dims dims = backend::resolve_dims(engine->graph(), converted, given);
    if (!execution || execution->plan().dims != dims) execution.emplace(engine->plan(dims));
    std::vector<Tensor> ordered;
    for (const ir::Port& port : engine->graph().inputs) ordered.push_back(converted.at(port.name));
    return ordered;
  }

  void run(const Tensors& inputs, const Dims& given) {
    const std::vector<Tensor> ordered = admit(inputs, given);
    for (std::size_t port = 0; port < ordered.size(); ++port) execution->set_input(port, ordered[port]);
    execution->run();
  }
};

Context::Context(std::shared_ptr<const Engine::State> engine) : state_(std::make_unique<State>()) {
  state_->engine = std::move(engine);
}

Context::Context(Context&& other) noexcept = default;
Context& Context::operator=(Context&& other) noexcept = default;
Context::~Context() = default;

Tensors Context::run(const Tensors& inputs, const Dims& given) {
  state_->run(inputs, given);
  state_->has_outputs = true;
  const std::vector<ir::Port>& ports = state_->engine->graph().outputs;
  Tensors outputs;
  for (std::size_t port = 0; port < ports.size(); ++port) {
    outputs[ports[port].name] = state_->execution->output(port);
  }
  return outputs;
}

Benchmark Context::bench(const Tensors& inputs, const Dims& given) {
  state_->run(inputs, given);
  const backend::Timing timing = state_->execution->time();
  state_->has_outputs = true;
  return {timing.median_ms, timing.p99_ms, batch_of(state_->engine->graph(), state_->execution->plan().dims)};
}

Profile Context::profile(const Tensors& inputs, const Dims& given) {
  state_->run(inputs, given);
  return api::describe_times(state_->execution->plan(), state_->execution->profile());
}

Verification Context::verify(const Tensors& inputs, const Dims& given, const VerifyOptions& options) {
  const std::vector<Tensor> ordered = state_->admit(inputs, given);
  const ir::Graph& graph = state_->engine->graph();
  for (const auto& [name, tensor] : options.expected) {
    api::check_expected(graph, state_->execution->plan().dims, name, tensor);
  }
  return api::describe_findings(
      backend::verify(graph, *state_->execution, ordered,
                      {.all_tactics = options.all_tactics, .expected = options.expected}));
}

void Context::save_outputs(const Files& files) {
  if (!state_->has_outputs) throw Error("there are no outputs to save: call `run` or `bench` first");
  api::save_outputs(*state_->execution, files);
}

}  // namespace netrun
