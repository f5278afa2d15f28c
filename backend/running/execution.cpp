#include "backend/running/execution.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "backend/running/constant_pool.h"
#include "backend/running/dead_rows.h"
#include "backend/running/poison.h"
#include "ir/pack.h"

namespace netrun::backend {
namespace {

std::vector<Tensor> read_all(Memory& memory, std::span<const ir::ValueId> values) {
  std::vector<Tensor> tensors;
  for (const ir::ValueId value : values) tensors.push_back(memory.read(value));
  return tensors;
}

std::vector<ir::ValueId> values_of(const std::vector<ir::Port>& ports) {
  std::vector<ir::ValueId> values;
  for (const ir::Port& port : ports) values.push_back(port.value);
  return values;
}

/// A bound launch may hold much, so its copies share it.
Launch shared(Launch launch) {
  return [held = std::make_shared<const Launch>(std::move(launch))] { (*held)(); };
}

bool have_same_tensors(const Bindings& a, const Bindings& b) {
  return a.inputs == b.inputs && a.outputs == b.outputs;
}

}  // namespace

std::unique_ptr<Stream> open_stream(Device& device) {
  if (device.can_run()) return device.create_stream();
  throw Error(fmt::format("'{}' is only a target to build for, and cannot run anything", device.target()));
}

Execution::Execution(std::shared_ptr<const Plan> plan)
    : plan_(std::move(plan)),
      stream_(open_stream(*plan_->device)),
      memory_(std::make_unique<Memory>(*plan_->device, *stream_, plan_->graph, plan_->memory)),
      is_set_(plan_->graph.inputs.size()) {
  bind({}, nullptr);
}

Execution::Execution(std::shared_ptr<const Plan> plan, Surroundings surroundings, const Execution* sibling)
    : plan_(std::move(plan)),
      stream_(std::move(surroundings.stream)),
      memory_(
          std::make_unique<Memory>(*stream_, plan_->graph, plan_->memory, std::move(surroundings.buffers))),
      is_set_(plan_->graph.inputs.size()) {
  bind(std::move(surroundings.epilogue), sibling);
}

Execution::~Execution() { stream_->drain(); }

void Execution::bind(std::vector<Launch> epilogue, const Execution* sibling) {
  for (const PlannedStep& step : plan_->steps) {
    const std::size_t i = launches_.size();
    const Bindings bindings = memory_->bindings(step, step.constants, i);
    const bool is_bound = sibling != nullptr &&
                          have_same_tensors(bindings, sibling->memory_->bindings(step, step.constants, i));
    launches_.push_back(is_bound ? sibling->launches_[i] : shared(step.tactic.bind(bindings, *stream_)));
  }
  epilogue.insert(epilogue.begin(), launches_.begin(), launches_.end());
  recording_ = stream_->record(std::move(epilogue));
}

void Execution::set_input(std::size_t port, const Tensor& tensor) {
  const ir::Port& input = plan_->graph.inputs.at(port);
  const ir::Value& value = plan_->graph.values[input.value];
  if (tensor.type() != value.type || tensor.shape() != ir::values(value.shape)) {
    throw Error(ir::diagnose(
        input.location, fmt::format("input '{}' must be {}{}, but is {}{}", input.name, to_string(value.type),
                                    ir::to_string(value.shape), to_string(tensor.type()), tensor.shape())));
  }
  memory_->write(input.value, tensor);
  is_set_[port] = true;
}

void Execution::set_raw_input(std::size_t port, std::span<const std::byte> buffer) {
  const ir::Port& input = plan_->graph.inputs.at(port);
  const ir::Value& value = plan_->graph.values[input.value];
  if (const std::size_t bytes = storage_of(value).bytes; buffer.size() != bytes) {
    throw Error(ir::diagnose(
        input.location, fmt::format("input '{}', {}{} in format {}, takes {} bytes, but its buffer has {}",
                                    input.name, to_string(value.type), ir::to_string(value.shape),
                                    to_string(input.formats.front()), bytes, buffer.size())));
  }
  memory_->write_raw(input.value, buffer);
  is_set_[port] = true;
}

void Execution::require_inputs() const {
  for (std::size_t port = 0; port < is_set_.size(); ++port) {
    const ir::Port& input = plan_->graph.inputs[port];
    if (!is_set_[port] && !is_aliased(plan_->graph, port))
      throw Error(ir::diagnose(input.location, fmt::format("input '{}' is missing", input.name)));
  }
}

void Execution::throw_if_faulted() {
  if (const auto step = memory_->take_fault()) throw fault_of(*plan_, *step);
}

void Execution::run() {
  require_inputs();
  recording_->enqueue();
  throw_if_faulted();
}

Tensor Execution::input(std::size_t port) { return memory_->read(plan_->graph.inputs.at(port).value); }

Tensor Execution::output(std::size_t port) { return memory_->read(plan_->graph.outputs.at(port).value); }

std::vector<std::int64_t> Execution::output_shape(std::size_t port) const {
  return memory_->shape_of(plan_->graph.outputs.at(port).value);
}

Tensor Execution::raw_output(std::size_t port) {
  // The padding may hold what another shape left in the same memory.
  const Tensor buffer =
      ir::pack(output(port), plan_->graph.values[plan_->graph.outputs.at(port).value].layout);
  return buffer.reshaped({buffer.size()});
}

std::vector<Tensor> Execution::run(std::span<const Tensor> inputs) {
  is_set_.assign(is_set_.size(), false);
  for (std::size_t port = 0; port < inputs.size(); ++port) set_input(port, inputs[port]);
  run();
  return read_all(*memory_, values_of(plan_->graph.outputs));
}

void Execution::trace(const StepObserver& observer) {
  require_inputs();
  for (std::size_t i = 0; i < launches_.size(); ++i) {
    const PlannedStep& step = plan_->steps[i];
    const std::vector<Tensor> inputs = read_all(*memory_, step.inputs);
    launches_[i]();
    throw_if_faulted();
    clear_dead_rows(step.region, step.inputs, step.outputs, *memory_, *stream_);
    observer(step, inputs, read_all(*memory_, step.outputs));
  }
}

Timing Execution::time(const Effort& least) {
  run();
  return time_recording(*recording_, least);
}

std::vector<double> Execution::profile() {
  run();
  return time_launches(*stream_, launches_);
}

std::vector<Tensor> run_step(Device& device, const Step& step, const Tactic& tactic,
                             std::span<const Tensor> inputs) {
  const ir::Graph& region = step.region;
  const std::unique_ptr<Stream> stream = device.create_stream();
  device.compile(tactic.sources);
  ConstantPool pool;
  pool.load(device, *stream, std::array{&tactic});

  const Step alone{.inputs = values_of(region.inputs), .outputs = values_of(region.outputs)};
  Memory memory(device, *stream, region,
                plan_memory(region, std::array{Access{.workspace = tactic.workspace}}));
  for (std::size_t i = 0; i < alone.inputs.size(); ++i) {
    const Tensor buffer = pack_with_poisoned_padding(inputs[i], region.values[alone.inputs[i]].layout);
    memory.write_raw(alone.inputs[i], bytes_of(buffer));
  }
  for (const ir::ValueId output : alone.outputs) memory.fill(output, poison);
  const Bindings bindings = memory.bindings(alone, pool.buffers(tactic), 0);
  if (tactic.workspace > 0) stream->fill(bindings.workspace, poison, tactic.workspace);

  const Launch launch = tactic.bind(bindings, *stream);
  launch();
  if (memory.take_fault()) throw fault_of(step);
  for (const ir::ValueId output : alone.outputs) {
    const ir::Value& value = region.values[output];
    if (ir::is_slice(value.layout) && !has_poison_between_pixels(memory.read_raw(output), value))
      throw std::logic_error("tactic '" + tactic.name + "' writes over the neighbours of a slice");
  }
  clear_dead_rows(region, alone.inputs, alone.outputs, memory, *stream);
  return read_all(memory, alone.outputs);
}

}  // namespace netrun::backend
