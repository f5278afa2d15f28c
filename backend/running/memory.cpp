#include "backend/running/memory.h"

#include <stdexcept>

#include "ir/pack.h"

namespace netrun::backend {

Buffer allocate_zeroed(Device& device, Stream& stream, std::size_t bytes) {
  const std::size_t total = align_block(bytes) + allocation_slack;
  Buffer buffer = device.allocate(total);
  stream.fill(buffer.get(), std::byte{0}, total);
  return buffer;
}

Buffer allocate_fault(Device& device, Stream& stream) {
  Buffer flag = device.allocate(sizeof(std::int32_t));
  stream.fill(flag.get(), std::byte{0}, sizeof(std::int32_t));
  // A graph that the host captures is in no order with our stream.
  stream.synchronize();
  return flag;
}

Memory::Memory(Device& device, Stream& stream, const ir::Graph& graph, const MemoryPlan& plan)
    : Memory(stream, graph, plan, {}) {
  buffers_.arena = allocate_zeroed(device, stream, plan_.arena_bytes);
  buffers_.fault = allocate_fault(device, stream);
  const auto allocate = [&](const ir::Port& port) {
    return allocate_zeroed(device, stream, storage_of(graph.values[port.value]).bytes);
  };
  for (const ir::Port& port : graph.inputs) buffers_.inputs.push_back(allocate(port));
  // Tactics write nothing but zeros to an output's padding, so it stays zero.
  for (const ir::Port& port : graph.outputs) buffers_.outputs.push_back(allocate(port));
}

Memory::Memory(Stream& stream, const ir::Graph& graph, MemoryPlan plan, Buffers buffers)
    : stream_(&stream), graph_(&graph), plan_(std::move(plan)), buffers_(std::move(buffers)) {}

Memory::~Memory() { stream_->drain(); }

std::byte* Memory::address(ir::ValueId value) const {
  const Place& place = plan_.places[value];
  switch (place.kind) {
    case Place::Kind::input:
      return buffers_.inputs[place.position].get();
    case Place::Kind::output:
      return buffers_.outputs[place.position].get();
    case Place::Kind::arena:
      return buffers_.arena.get() + place.position;
    case Place::Kind::nowhere:
      break;
  }
  throw std::logic_error("the memory plan has no place for a value that a step uses");
}

void Memory::write(ir::ValueId value, const Tensor& tensor) {
  const Tensor buffer = ir::pack(tensor, graph_->values[value].layout);
  write_raw(value, bytes_of(buffer));
}

Tensor Memory::read(ir::ValueId value) {
  const ir::Value& described = graph_->values[value];
  return ir::unpack(read_raw(value), described.layout, shape_of(value));
}

std::vector<std::int64_t> Memory::shape_of(ir::ValueId value) const {
  const ir::Value& described = graph_->values[value];
  if (!described.measured) return ir::values(described.shape);
  if (buffers_.host->measured.empty())
    throw Error("this output's shape depends on data, and no run has found it yet");
  return ir::values(*described.measured, buffers_.host->measured);
}

void Memory::write_raw(ir::ValueId value, std::span<const std::byte> bytes) {
  if (!bytes.empty()) stream_->upload(address(value), bytes);
}

Tensor Memory::read_raw(ir::ValueId value) {
  const ir::Value& described = graph_->values[value];
  Tensor buffer(described.type, {ir::storage_size(described.layout, ir::to_shape(shape_of(value))).value()});
  if (buffer.bytes() > 0) stream_->download(bytes_of(buffer), address(value));
  return buffer;
}

void Memory::fill(ir::ValueId value, std::byte byte) {
  const std::size_t bytes = storage_of(graph_->values[value]).bytes;
  if (bytes > 0) stream_->fill(address(value), byte, bytes);
}

Bindings Memory::bindings(const Step& step, std::span<const Buffer> constants, std::size_t access) const {
  Bindings bindings{.workspace = buffers_.arena.get() + plan_.workspaces[access],
                    .fault = reinterpret_cast<std::int32_t*>(buffers_.fault.get()),
                    .fault_code = static_cast<std::int32_t>(access + 1),
                    .position = access,
                    .host = buffers_.host.get()};
  for (const ir::ValueId value : step.inputs) bindings.inputs.push_back(address(value));
  for (const ir::ValueId value : step.outputs) bindings.outputs.push_back(address(value));
  for (const Buffer& constant : constants) bindings.constants.push_back(constant.get());
  return bindings;
}

std::optional<std::size_t> Memory::take_fault() {
  const auto code = fetch<std::int32_t>(*stream_, buffers_.fault.get());
  if (code == 0) return std::nullopt;
  stream_->fill(buffers_.fault.get(), std::byte{0}, sizeof code);
  if (code < 0) throw buffers_.host->fault(code);
  return static_cast<std::size_t>(code - 1);
}

}  // namespace netrun::backend
