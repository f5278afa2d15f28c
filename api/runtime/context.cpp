#include <netrun/engine.h>

#include <algorithm>
#include <atomic>

#include "api/runtime/describe.h"
#include "api/runtime/port_files.h"
#include "api/runtime/ports.h"
#include "api/runtime/shapes.h"
#include "api/runtime/state.h"
#include "api/runtime/views.h"
#include "backend/running/session.h"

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

/// Keeps other threads out of a context for the length of one call.
class Turn {
 public:
  explicit Turn(std::atomic_flag& busy) : busy_(&busy) {
    if (busy.test_and_set(std::memory_order_acquire))
      throw Error("this context is in use by another thread; create one for each thread");
  }
  ~Turn() { busy_->clear(std::memory_order_release); }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  std::atomic_flag* busy_;
};

}  // namespace

struct Context::State {
  /// What the latest call left the context ready for.
  enum class Readiness : std::uint8_t { nothing, enqueue, save_outputs };

  explicit State(std::shared_ptr<const Engine::State> owner)
      : engine(std::move(owner)), shapes(*engine), session(engine->device()) {}

  std::shared_ptr<const Engine::State> engine;
  api::Shapes shapes;
  backend::Session session;
  /// What the session bound last.
  backend::Execution* execution = nullptr;
  Readiness ready_for = Readiness::nothing;
  std::atomic_flag busy;

  /// Readies `execution` for the inputs' shape, and returns them converted.
  Tensors admit(const Tensors& inputs, const Dims& given) {
    ready_for = Readiness::nothing;
    session.check();
    Tensors converted = api::convert_inputs(engine->graph(), inputs);
    execution = &session.bind(shapes.find(api::views_of(converted), given)->plan);
    return converted;
  }

  void run(const Tensors& inputs, const Dims& given) {
    for (const auto& [name, tensor] : admit(inputs, given))
      execution->set_input(api::find_input(engine->graph(), name), tensor);
    execution->run();
  }

  void upload_host_inputs(const Ports& ports, const TensorViews& inputs) const {
    for (std::size_t port = 0; port < ports.inputs.size(); ++port) {
      const TensorInfo& info = ports.inputs[port];
      if (info.location != "host" || !info.is_execution_tensor) continue;
      execution->set_raw_input(port, {static_cast<const std::byte*>(inputs.at(info.name).data), info.bytes});
    }
  }
};

Context::Context(std::shared_ptr<const Engine::State> engine)
    : state_(std::make_unique<State>(std::move(engine))) {}

Context::Context(Context&& other) noexcept = default;
Context& Context::operator=(Context&& other) noexcept = default;
Context::~Context() = default;

Tensors Context::run(const Tensors& inputs, const Dims& given) {
  const Turn turn(state_->busy);
  state_->run(inputs, given);
  state_->ready_for = State::Readiness::save_outputs;
  const std::vector<ir::Port>& ports = state_->engine->graph().outputs;
  Tensors outputs;
  for (std::size_t port = 0; port < ports.size(); ++port) {
    // What the context keeps stays on the device.
    const std::optional<int> alias = ports[port].alias;
    if (alias && !inputs.contains(state_->engine->graph().inputs[*alias].name)) continue;
    outputs[ports[port].name] = state_->execution->output(port);
  }
  return outputs;
}

std::shared_ptr<const Ports> Context::ports(const TensorViews& inputs, const Dims& given) {
  const Turn turn(state_->busy);
  const auto shape = state_->shapes.find(inputs, given);
  return {shape, &shape->ports};
}

void Context::prepare(const TensorViews& inputs, const TensorViews& outputs, const Dims& given) {
  const Turn turn(state_->busy);
  state_->ready_for = State::Readiness::nothing;
  const auto shape = state_->shapes.find(inputs, given);
  state_->execution =
      &state_->session.bind(shape->plan, api::check_views(*shape->plan, shape->ports, inputs, outputs));
  state_->upload_host_inputs(shape->ports, inputs);
  state_->ready_for = State::Readiness::enqueue;
}

bool Context::enqueue(void* stream) {
  const Turn turn(state_->busy);
  if (state_->ready_for != State::Readiness::enqueue)
    throw Error("no buffers are prepared: call `prepare` first, and again after `run`");
  if (stream != nullptr && !state_->engine->device()->ordinal())
    throw Error("the engine runs on the CPU, which takes no stream");
  return state_->session.enqueue(stream);
}

void Context::check() {
  const Turn turn(state_->busy);
  state_->session.check();
}

std::vector<std::int64_t> Context::output_shape(const std::string& name) {
  const Turn turn(state_->busy);
  if (state_->ready_for == State::Readiness::nothing)
    throw Error("nothing has run: call `run` or `enqueue` first");
  state_->session.check();
  return state_->execution->output_shape(api::find_output(state_->engine->graph(), name));
}

Benchmark Context::bench(const Tensors& inputs, const Dims& given, const BenchOptions& options) {
  const Turn turn(state_->busy);
  state_->run(inputs, given);
  const backend::Timing timing = state_->execution->time({options.warm_up_ms, options.runs, options.seconds});
  state_->ready_for = State::Readiness::save_outputs;
  return {timing.median_ms, timing.p99_ms, batch_of(state_->engine->graph(), state_->execution->plan().dims),
          timing.runs};
}

Profile Context::profile(const Tensors& inputs, const Dims& given) {
  const Turn turn(state_->busy);
  state_->run(inputs, given);
  return api::describe_times(state_->execution->plan(), state_->execution->profile());
}

Verification Context::verify(const Tensors& inputs, const Dims& given, const VerifyOptions& options) {
  const Turn turn(state_->busy);
  const Tensors converted = state_->admit(inputs, given);
  const ir::Graph& graph = state_->engine->graph();
  state_->execution = &state_->session.bind(state_->engine->plan_to_verify(state_->execution->plan().dims));
  std::vector<Tensor> ordered;
  for (const ir::Port& port : graph.inputs) {
    const auto tensor = converted.find(port.name);
    ordered.push_back(tensor != converted.end() ? tensor->second : state_->execution->input(ordered.size()));
  }
  for (const auto& [name, tensor] : options.expected) {
    api::check_expected(graph, state_->execution->plan().dims, name, tensor);
  }
  return api::describe_findings(
      backend::verify(graph, *state_->execution, ordered,
                      {.all_tactics = options.all_tactics, .expected = options.expected}));
}

void Context::save_outputs(const Files& files) {
  const Turn turn(state_->busy);
  if (state_->ready_for != State::Readiness::save_outputs)
    throw Error("there are no outputs to save: call `run` or `bench` first");
  api::save_outputs(*state_->execution, files);
}

}  // namespace netrun
