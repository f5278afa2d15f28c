#pragma once

#include <netrun/device.h>
#include <netrun/error.h>
#include <netrun/tensor.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace netrun {

/// The values of dimensions, by name.
using Dims = std::map<std::string, std::int64_t>;

struct ScriptOptions {
  /// Replace the script's `const` settings, and are spelt as in a script.
  std::map<std::string, std::string> settings;
  /// Replaces the script's weights: a path, an `hf://` address or `random`.
  std::optional<std::string> weights;
  /// Replaces the script's `precision`.
  std::optional<std::string> precision;
  /// Of `random` weights.
  std::uint64_t seed = 0;
};

/// A callback may be empty, and runs on the thread whose call needs a plan.
struct BuildOptions {
  /// By default, `Device::open()`.
  std::optional<Device> device;
  /// Replace the `@tune` values of these dimensions. Naming them all builds for one shape.
  Dims dims;
  /// Among `netrun`, `cudnn`, `cublas` and `onednn`; empty allows all.
  std::vector<std::string> providers;
  /// The most to spend on tuning each shape, by default several seconds. 0 trusts the cost model.
  std::optional<double> tune_seconds;
  /// A tactics file whose choices to replay.
  std::filesystem::path tactics;
  /// Of the data that the tuner runs on.
  std::uint64_t seed = 0;

  /// `stage` is `compiling` or `tuning`.
  std::function<void(std::string_view stage, std::size_t done, std::size_t total)> on_progress;
  std::function<void(const Diagnostic&)> on_warning;
  /// Is told, in one line, of each candidate that the tuner timed.
  std::function<void(std::string_view)> on_trial;
};

struct VerifyOptions {
  /// Another framework's results, by output name.
  Tensors expected;
  /// Checks every tactic that is offered for each step, not only the chosen one.
  bool all_tactics = false;
};

}  // namespace netrun
