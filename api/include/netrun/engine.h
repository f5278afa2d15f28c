#pragma once

#include <netrun/files.h>
#include <netrun/options.h>
#include <netrun/reports.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace netrun {

class Context;

/// A network that is built for a device. Cheap to copy, and shared by threads.
class Engine {
 public:
  /// On another device than it was built for, it is planned again, with a warning.
  static Engine load(const std::filesystem::path& path, const BuildOptions& options = {});

  void save(const std::filesystem::path& path) const;
  /// Writes the choices that `BuildOptions::tactics` replays.
  void save_tactics(const std::filesystem::path& path) const;

  std::string device_name() const;
  /// The shapes that have a plan so far.
  std::vector<Dims> shapes() const;
  /// The plan for one shape, whose other dimensions take their first `@tune` values.
  Inspection inspect(const Dims& given = {}) const;

  /// One for each thread. It keeps the engine alive.
  Context create_context() const;

  struct State;
  explicit Engine(std::shared_ptr<const State> state);

 private:
  std::shared_ptr<const State> state_;
};

/// The memory and the stream on which an engine runs, for one thread at a time.
///
/// Inputs are in host memory, by name. One of another type is converted if that keeps the meaning of its
/// values: floats may round, but not overflow or become integers. `given` is for dimensions that no input
/// has.
class Context {
 public:
  explicit Context(std::shared_ptr<const Engine::State> engine);
  Context(Context&& other) noexcept;
  Context& operator=(Context&& other) noexcept;
  ~Context();

  Tensors run(const Tensors& inputs, const Dims& given = {});

  /// Times runs on the device, without the copies to and from the host.
  Benchmark bench(const Tensors& inputs, const Dims& given = {});
  Profile profile(const Tensors& inputs, const Dims& given = {});
  /// Checks each step against the reference on that step's actual inputs, then the outputs end to end.
  Verification verify(const Tensors& inputs, const Dims& given = {}, const VerifyOptions& options = {});

  /// Writes outputs of the last `run` or `bench` as `.npy`, as `.safetensors`, of which several may share a
  /// file, or as `.bin`, the raw buffer in the output's format.
  void save_outputs(const Files& files);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace netrun
