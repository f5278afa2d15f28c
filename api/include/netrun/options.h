#pragma once

#include <netrun/device.h>
#include <netrun/error.h>
#include <netrun/onnx_options.h>
#include <netrun/reports.h>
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

struct ScriptOptions {
  /// Replace the script's `const` settings, and are spelt as in a script.
  std::map<std::string, std::string> settings;
  /// Replaces the script's weights: a path, an `hf://` address or `random`.
  std::optional<std::string> weights;
  /// Replaces them with tensors in memory, whose elements are shared and must not change afterwards.
  std::optional<Tensors> weight_tensors;
  /// Replaces the script's `precision`.
  std::optional<std::string> precision;
  /// A file from `calibrate`, or a calibration cache of TensorRT. Its precision replaces the script's too.
  std::filesystem::path ranges;
  /// Of `random` weights.
  std::uint64_t seed = 0;
  OnnxOptions onnx;
  /// Confines a script or an ONNX model from others to these files, folders and `hf://owner[/name]`. An empty
  /// list lets it read nothing. What the host names here is read in any case.
  std::optional<std::vector<std::string>> readable;
};

/// A callback may be empty, and runs on the thread whose call needs a plan.
struct BuildOptions {
  /// By default, `Device::open()`.
  std::optional<Device> device;
  /// Replace the `@tune` values of these dimensions. Naming them all builds for one shape.
  Dims dims;
  /// Among `netrun`, `cudnn`, `cublas`, `onednn` and `plugin`; empty allows all.
  std::vector<std::string> providers;
  /// Rules out the tactics that need more bytes of workspace.
  std::optional<std::size_t> max_workspace;
  /// The budget for tuning each shape, by default several seconds. 0 trusts the cost model.
  std::optional<double> tune_seconds;
  /// A tactics file whose choices to replay.
  std::filesystem::path tactics;
  /// The folder of tuned choices, by default in netrun's cache. With an empty path none is read or kept.
  std::optional<std::filesystem::path> timing_cache;
  /// Of the data that the tuner runs on.
  std::uint64_t seed = 0;

  /// Sees one step with each of its tactics, and returns the positions of those that may be used. A fused
  /// step that is left with none runs as its parts, which are offered too; for any other that is an `Error`.
  std::function<std::vector<std::size_t>(const Dims&, const std::vector<StepInfo>& candidates)>
      select_tactics;
  /// Is told each plan's steps, with their measured times if the device can run.
  std::function<void(const Dims&, const std::vector<StepInfo>& winners)> on_tactics_chosen;

  /// `stage` is `planning`, `compiling` or `tuning`. Returning false makes the call throw `Cancelled`.
  std::function<bool(std::string_view stage, std::size_t done, std::size_t total)> on_progress;
  std::function<void(const Diagnostic&)> on_warning;
  /// Is told, a line at a time, where each plan came from and what the tuner timed.
  std::function<void(std::string_view)> on_log;
};

/// The least that `bench` does. By itself, it times 300 runs after 20 to warm up, or fewer of a slow network.
struct BenchOptions {
  double warm_up_ms = 0;
  std::int64_t runs = 0;
  double seconds = 0;
};

struct VerifyOptions {
  /// Another framework's results, by output name.
  Tensors expected;
  /// Checks every tactic that is offered for each step, not only the chosen one.
  bool all_tactics = false;
};

}  // namespace netrun
