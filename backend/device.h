#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend/step.h"
#include "backend/tactic.h"

namespace netrun::backend {

/// Device memory, aligned to 256 bytes and freed with its last owner.
using Buffer = std::shared_ptr<std::byte>;
/// The host program's own source of device memory.
using Allocate = std::function<Buffer(std::size_t bytes)>;

/// Launches recorded once to be replayed: on a GPU, one CUDA graph.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual void enqueue() = 0;
  /// The same on a stream of the host program, yet in order with all other work of the recording's own.
  /// Returns whether that stream is capturing, so that the host's graph now refers to these launches.
  virtual bool enqueue_on(void* /*host_stream*/) {
    enqueue();
    return false;
  }
  /// Milliseconds for each of `replays` back-to-back replays, by the device's clock. Waits for them.
  virtual double time(int replays) = 0;
};

/// An ordered queue of work with the library handles that go with it, for one thread at a time.
class Stream {
 public:
  virtual ~Stream() = default;
  /// The copies are ordered after earlier work, and have finished with the host's memory on return.
  virtual void upload(void* to, std::span<const std::byte> from) = 0;
  virtual void download(std::span<std::byte> to, const void* from) = 0;
  virtual void fill(void* to, std::byte value, std::size_t bytes) = 0;
  /// Between buffers that do not overlap, of which either may be on the host. It does not wait.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  /// For a launch that cannot be recorded, since it waits or decides on the host. A recording keeps `action`
  /// and calls it on each replay, between the work before it and the work after it.
  virtual void interrupt(const Launch& action) { action(); }
  virtual std::unique_ptr<Recording> record(std::vector<Launch> launches) = 0;
  virtual void synchronize() = 0;
  /// Waits as well, but leaves a failure for the next call to report.
  virtual void drain() noexcept {}
};

inline std::span<std::byte> bytes_of(const Tensor& tensor) { return {tensor.data(), tensor.bytes()}; }

/// Downloads one element, and so waits for the stream.
template <class T>
T fetch(Stream& stream, const void* address) {
  T value{};
  stream.download(std::as_writable_bytes(std::span(&value, 1)), address);
  return value;
}

/// The layouts that a call's tactics want for its inputs and its output.
struct CallLayouts {
  std::vector<ir::Layout> inputs;
  ir::Layout output;
};

/// The rates that bound a step's time from below.
struct Limits {
  double bytes_per_us = 0;
  /// For products of 16-bit floats, and for all other arithmetic.
  double matrix_operations_per_us = 0;
  double scalar_operations_per_us = 0;
  double launch_us = 0;
};

/// Compiled code by a hash of everything that affects it.
using Binaries = std::map<std::string, std::string>;

/// Where a plan runs. All of it is thread-safe. Planning and compiling need no hardware, so a device may be
/// a mere target, on which `allocate` and `create_stream` throw.
class Device {
 public:
  virtual ~Device() = default;

  /// `cpu`, or an architecture such as `sm_90`.
  virtual std::string target() const = 0;
  /// For people, and to key timings: `NVIDIA H100 80GB HBM3`.
  virtual std::string name() const = 0;
  virtual bool can_run() const = 0;
  virtual Limits limits() const = 0;
  /// CUDA's number for the GPU that it runs on.
  virtual std::optional<int> ordinal() const { return std::nullopt; }

  /// Nothing if the call should be inlined. Entries for constant inputs are ignored: tactics pack those.
  virtual std::optional<CallLayouts> claim(const ir::Graph& graph, const ir::Node& call) const = 0;
  /// Of the products at these positions, which `precision` allows in 8 bits, those that should use them.
  virtual std::vector<int> choose_eight_bits(const ir::Graph& /*graph*/, std::vector<int> allowed) const {
    return allowed;
  }
  /// Quick, and in any order. Never empty for one formula, or for one claimed call in its layouts.
  virtual std::vector<Tactic> offer(const Step& step) const = 0;
  /// The same, but it may stop once it has one that `is_wanted`, so that an engine loads sooner.
  virtual std::vector<Tactic> offer_until(const Step& step,
                                          const std::function<bool(const Tactic&)>& /*is_wanted*/) const {
    return offer(step);
  }

  /// Compiles on all cores what neither this device nor the disk cache has yet, and returns all of it.
  virtual Binaries compile(std::span<const std::string> sources) = 0;
  /// Takes code that `compile` returned earlier, from an engine file.
  virtual void adopt(const Binaries& binaries) = 0;

  virtual Buffer allocate(std::size_t bytes) = 0;
  virtual std::unique_ptr<Stream> create_stream() = 0;
};

}  // namespace netrun::backend
