#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/device.h"
#include "backend/memory_plan.h"
#include "backend/running/host_state.h"

namespace netrun::backend {

/// A byte that makes any float a NaN, for memory that nothing may rely on.
inline constexpr std::byte poison{0xff};

/// With `allocation_slack` to spare.
Buffer allocate_zeroed(Device& device, Stream& stream, std::size_t bytes);

/// What a run reads and writes. Inputs and outputs are in the order of the ports.
struct Buffers {
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  Buffer arena;
  Buffer fault;
  /// Goes with `fault`.
  std::shared_ptr<HostState> host = std::make_shared<HostState>();
};

/// A cleared flag for `Buffers::fault`.
Buffer allocate_fault(Device& device, Stream& stream);

/// The buffers of a memory plan on a device. The stream and the graph must outlive it.
class Memory {
 public:
  /// With buffers of its own, zeroed at first.
  Memory(Device& device, Stream& stream, const ir::Graph& graph, const MemoryPlan& plan);
  Memory(Stream& stream, const ir::Graph& graph, MemoryPlan plan, Buffers buffers);
  /// Waits for the stream, since a host's allocator may hand the memory out again at once.
  ~Memory();
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  const Buffers& buffers() const { return buffers_; }
  std::byte* address(ir::ValueId value) const;

  /// Between a logical tensor and the value's layout.
  void write(ir::ValueId value, const Tensor& tensor);
  Tensor read(ir::ValueId value);
  /// Its extents in the latest run, which may have measured them.
  std::vector<std::int64_t> shape_of(ir::ValueId value) const;
  /// The whole buffer as it lies, padding included.
  void write_raw(ir::ValueId value, std::span<const std::byte> bytes);
  Tensor read_raw(ir::ValueId value);
  void fill(ir::ValueId value, std::byte byte);

  /// The addresses for a step at a position among the plan's accesses, which is also what its fault reports.
  Bindings bindings(const Step& step, std::span<const Buffer> constants, std::size_t access) const;
  /// Waits for the stream, and returns the access of a step that has faulted since the last call. The fault
  /// of a step within a step is thrown.
  std::optional<std::size_t> take_fault();

 private:
  Stream* stream_;
  const ir::Graph* graph_;
  MemoryPlan plan_;
  Buffers buffers_;
};

}  // namespace netrun::backend
