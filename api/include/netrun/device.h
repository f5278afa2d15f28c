#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace netrun {

/// Where an engine runs. Copies share the device.
class Device {
 public:
  /// `cpu`, `cuda` or `cuda:N`; with no name, the GPU if the machine has one, otherwise the CPU.
  /// Returns at once and opens the device meanwhile, so an unusable GPU is an `Error` at its first use.
  static Device open(std::string_view name = {});
  /// An architecture such as `sm_90`, for which engines can be built and inspected with no GPU.
  static Device target(const std::string& architecture);

  /// Whether `open` understands `name`.
  static bool is_name(std::string_view name);

  /// For people: `NVIDIA H100 80GB HBM3`.
  std::string name() const;

  struct State;
  const State& state() const { return *state_; }

 private:
  explicit Device(std::shared_ptr<const State> state);
  std::shared_ptr<const State> state_;
};

}  // namespace netrun
