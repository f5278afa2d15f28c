#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace netrun {

/// The host program's own source of a device's memory, for weights and contexts. Any thread may call it.
class Allocator {
 public:
  virtual ~Allocator() = default;
  /// Null if there is no room.
  virtual void* allocate(std::size_t bytes, std::size_t alignment) = 0;
  /// All work that used the memory has finished.
  virtual void release(void* memory, std::size_t bytes) noexcept = 0;
};

/// Where an engine runs. Copies share the device.
class Device {
 public:
  /// `cpu`, `cuda` or `cuda:N`; with no name, the GPU if the machine has one, otherwise the CPU.
  /// Returns at once and opens the device meanwhile, so an unusable GPU is an `Error` at its first use.
  static Device open(std::string_view name = {}, std::shared_ptr<Allocator> allocator = nullptr);
  /// An architecture such as `sm_90`, for which engines can be built and inspected with no GPU.
  static Device target(const std::string& architecture);
  /// A GPU, named as for `open`, that plans and runs as one of an older architecture would.
  static Device open_as(std::string_view name, const std::string& architecture);

  /// Whether `open` understands `name`.
  static bool is_name(std::string_view name);

  /// For people: `NVIDIA H100 80GB HBM3`.
  std::string name() const;
  /// CUDA's number for the GPU; nothing for the CPU or a mere target.
  std::optional<int> ordinal() const;

  struct State;
  const State& state() const { return *state_; }

 private:
  explicit Device(std::shared_ptr<const State> state);
  std::shared_ptr<const State> state_;
};

}  // namespace netrun
