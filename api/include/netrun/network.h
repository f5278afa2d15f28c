#pragma once

#include <netrun/engine.h>
#include <netrun/files.h>
#include <netrun/import.h>
#include <netrun/options.h>
#include <netrun/reports.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace netrun {

/// A checked network with its weights, on no device yet. Immutable, and cheap to copy.
class Network {
 public:
  /// Reads a script, an ONNX model, or an engine file, whose tactics `build` then reuses. Other weights
  /// refit an engine.
  static Network from_file(const std::filesystem::path& path, const ScriptOptions& options = {});
  /// The script's paths are relative to the working directory.
  static Network from_string(const std::string& script, const ScriptOptions& options = {});

  const std::vector<Diagnostic>& warnings() const;
  /// All that it was read from: the script or model, its imports, weights, labels and ranges.
  const std::vector<std::filesystem::path>& files() const;
  const Signature& signature() const;
  /// In the script's order, at one shape, whose other dimensions take their first `@tune` values.
  std::vector<LayerInfo> layers(const Dims& given = {}) const;

  /// A copy in which float tensors, named as in `layers`, have these dynamic ranges; `nullopt` clears one.
  Network with_ranges(const std::map<std::string, std::optional<DynamicRange>>& ranges) const;

  /// A value for every dimension: from the shapes of `inputs`, else `given`, else its first `@tune` value,
  /// else its lower bound. Values that the network cannot run on are an `Error`.
  Dims resolve_dims(const Tensors& inputs, const Dims& given = {}) const;

  /// Reads a file for each input, as the input's type. An image fills a `u8` input of `[height, width, 3]` or
  /// `[1, 3, height, width]`, and a `.bin` file is the raw buffer in the input's format.
  Tensors load_inputs(const Files& files, const Dims& given = {}) const;
  /// Seeded values that are valid as indices and masks.
  Tensors random_inputs(const Dims& given = {}, std::uint64_t seed = 0) const;
  /// Throws the `Error` that `Context::save_outputs` would, so that a long job can fail before it starts.
  void check_output_files(const Files& files) const;
  /// Reads tensors for `VerifyOptions::expected`, and checks their names and shapes.
  Tensors load_expected(const Files& files, const Dims& given = {}) const;

  /// Plans and tunes each optimization profile. docs/ranges.md says how other shapes are served.
  Engine build(const BuildOptions& options = {}) const;

  struct State;
  const State& state() const { return *state_; }

 private:
  explicit Network(State state);
  std::shared_ptr<const State> state_;
};

}  // namespace netrun
