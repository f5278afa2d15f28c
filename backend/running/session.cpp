#include "backend/running/session.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace netrun::backend {
namespace {

/// Each bound step costs a few kilobytes in the driver.
constexpr std::size_t most_bound_steps = 32768;
constexpr std::size_t most_executions = 1024;
/// A reserve below this size grows by doubling, and what it outgrew stays with the executions that use it.
/// A larger one takes just what it needs, and they are bound again.
constexpr std::size_t small_reserve = std::size_t{32} << 20U;

Buffer borrowed(void* data) { return {Buffer(), static_cast<std::byte*>(data)}; }
bool is_borrowed(const Buffer& buffer) { return buffer.use_count() == 0; }

}  // namespace

Session::Session(std::shared_ptr<Device> device)
    : device_(std::move(device)), stream_(open_stream(*device_)) {}

Session::~Session() { stream_->drain(); }

Execution& Session::bind(const std::shared_ptr<const Plan>& plan, const std::vector<Address>& addresses) {
  if (std::exchange(is_stale_, false)) forget_executions();
  Key key{plan.get(), addresses};
  if (const auto* known = executions_.find(key)) return *(current_ = *known);
  current_ = nullptr;
  while (executions_.size() >= most_executions || bound_steps_ > most_bound_steps) forget_oldest();
  try {
    current_ = make_execution(plan, addresses);
  } catch (const OutOfMemory&) {
    forget_executions();
    stream_->drain();
    arena_ = {};
    ports_.clear();
    current_ = make_execution(plan, addresses);
  }
  bound_steps_ += plan->steps.size();
  return *executions_.add(std::move(key), current_);
}

std::shared_ptr<Execution> Session::make_execution(const std::shared_ptr<const Plan>& plan,
                                                   std::vector<Address> addresses) {
  const ir::Graph& graph = plan->graph;
  addresses.resize(graph.inputs.size() + graph.outputs.size());
  ports_.resize(addresses.size());
  Surroundings surroundings{.stream = stream_};
  Buffers& buffers = surroundings.buffers;
  std::size_t position = 0;
  const auto place = [&](const ir::Port& port) {
    const auto [data, is_copied] = addresses[position];
    Reserve& reserve = ports_[position++];
    if (data != nullptr && !is_copied) return borrowed(data);
    if (port.alias) return buffers.inputs[*port.alias];
    if (is_aliased(graph, position - 1)) return keep(position - 1, graph.values[port.value]);
    const std::size_t bytes = storage_of(graph.values[port.value]).bytes;
    Buffer buffer = take(reserve, bytes);
    if (is_copied && bytes > 0) {
      surroundings.epilogue.emplace_back(
          [stream = stream_.get(), data, from = buffer.get(), bytes] { stream->copy(data, from, bytes); });
    }
    return buffer;
  };
  for (const ir::Port& port : graph.inputs) buffers.inputs.push_back(place(port));
  for (const ir::Port& port : graph.outputs) buffers.outputs.push_back(place(port));
  buffers.arena = take(arena_, plan->memory.arena_bytes);

  const Execution* sibling = find_sibling(*plan, buffers.arena);
  buffers.fault = sibling != nullptr ? sibling->buffers().fault : allocate_fault(*device_, *stream_);
  if (sibling != nullptr) buffers.host = sibling->buffers().host;
  return std::make_shared<Execution>(plan, std::move(surroundings), sibling);
}

Buffer Session::take(Reserve& reserve, std::size_t bytes) {
  if (reserve.buffer && bytes <= reserve.bytes) return reserve.buffer;
  if (reserve.bytes > small_reserve) forget_executions();
  stream_->synchronize();
  reserve = {};
  const std::size_t size = bytes > small_reserve ? bytes : std::bit_ceil(std::max(bytes, allocation_slack));
  reserve = {allocate_zeroed(*device_, *stream_, size), size};
  return reserve.buffer;
}

Buffer Session::keep(std::size_t input, const ir::Value& value) {
  Kept& kept = kept_[input];
  if (!kept.buffer || kept.shape != value.shape) {
    forget_executions();
    kept = {allocate_zeroed(*device_, *stream_, storage_of(value).bytes), value.shape};
  }
  return kept.buffer;
}

const Execution* Session::find_sibling(const Plan& plan, const Buffer& arena) const {
  for (const auto& [key, execution] : executions_.entries()) {
    if (key.first == &plan && execution->buffers().arena == arena) return execution.get();
  }
  return nullptr;
}

bool Session::enqueue(void* host_stream) {
  unchecked_.insert(current_);
  const bool is_captured = current_->enqueue(host_stream);
  if (is_captured) keep_for_host_graph();
  return is_captured;
}

void Session::keep_for_host_graph() {
  captured_.insert(current_);
  // The values that the session holds for its inputs must outlast the next `bind`.
  const std::vector<Buffer>& inputs = current_->buffers().inputs;
  if (std::ranges::all_of(inputs, is_borrowed)) return;
  std::fill_n(ports_.begin(), inputs.size(), Reserve{});
  // Nothing may wait during a capture, as destroying an execution does, so that is left for later.
  is_stale_ = true;
}

void Session::check() {
  for (const auto& execution : std::exchange(unchecked_, {})) {
    if (!captured_.contains(execution)) collect_fault(*execution);
  }
  for (const auto& execution : captured_) collect_fault(*execution);
  if (const std::optional<Error> fault = std::exchange(fault_, std::nullopt)) throw Error(*fault);
}

void Session::collect_fault(Execution& execution) {
  try {
    execution.throw_if_faulted();
  } catch (const Error& error) {
    if (!fault_) fault_ = error;
  }
}

void Session::forget_oldest() {
  const std::shared_ptr<Execution> execution = executions_.take_oldest();
  bound_steps_ -= execution->plan().steps.size();
  if (unchecked_.erase(execution) > 0) collect_fault(*execution);
}

void Session::forget_executions() {
  while (executions_.size() > 0) forget_oldest();
}

}  // namespace netrun::backend
