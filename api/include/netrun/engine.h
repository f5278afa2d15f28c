#pragma once

#include <netrun/files.h>
#include <netrun/options.h>
#include <netrun/reports.h>

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace netrun {

class Context;

/// A tensor in the host program's own memory, laid out in its port's format.
struct TensorView {
  void* data = nullptr;
  Type type = Type::f32;
  /// In logical order.
  std::vector<std::int64_t> shape;
};

using TensorViews = std::map<std::string, TensorView>;

/// The inputs and outputs at one shape, in the order of the `Signature`.
struct Ports {
  Dims dims;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// Whether the inputs' values can make a run fail, as an index or an assertion can.
  bool can_fault = false;
};

/// A network that is built for a device. Cheap to copy, and shared by threads.
class Engine {
 public:
  /// Each plan is readied on first use. On another device than it was built for, it is planned again, with a
  /// warning.
  static Engine load(const std::filesystem::path& path, const BuildOptions& options = {});
  /// Readies all of a loaded engine's plans now, so that no run has to wait for one.
  void preload() const;

  /// Refuses to replace a script, an ONNX model or a file of weights.
  void save(const std::filesystem::path& path) const;
  /// Writes the choices that `BuildOptions::tactics` replays.
  void save_tactics(const std::filesystem::path& path) const;

  /// The weights by name. Their elements must not be changed.
  Tensors weights() const;
  /// An engine with some or all of them replaced, and the same tactics. Nothing is tuned.
  Engine refit(const Tensors& weights) const;

  const Device& device() const;
  std::string device_name() const;
  const Signature& signature() const;
  /// The optimization profiles of `@tune`; at least one.
  std::vector<Dims> profiles() const;
  /// The shapes that have a plan so far.
  std::vector<Dims> shapes() const;
  /// The plan for one shape, whose other dimensions take their first `@tune` values.
  Inspection inspect(const Dims& given = {}) const;
  /// As `Network::layers`.
  std::vector<LayerInfo> layers(const Dims& given = {}) const;

  /// One for each thread. It keeps the engine alive.
  Context create_context() const;

  struct State;
  explicit Engine(std::shared_ptr<const State> state);

 private:
  std::shared_ptr<const State> state_;
};

/// The memory and the stream on which an engine runs. A call while another thread is inside one is an
/// `Error`. Inputs and outputs go by name, and `given` is for dimensions that no input has.
class Context {
 public:
  explicit Context(std::shared_ptr<const Engine::State> engine);
  Context(Context&& other) noexcept;
  Context& operator=(Context&& other) noexcept;
  ~Context();

  /// From and to host memory. An input of another type is converted if that keeps the meaning of its values:
  /// floats may round, but not overflow or become integers.
  Tensors run(const Tensors& inputs, const Dims& given = {});

  /// What `prepare` needs for these inputs, of which only shape tensors are read.
  std::shared_ptr<const Ports> ports(const TensorViews& inputs, const Dims& given = {});
  /// Binds the host's own buffers, each of its port's exact type, shape and location. On a GPU, they start at
  /// multiples of 256 bytes. Inputs on the `host` are read now. A recent binding is only looked up.
  void prepare(const TensorViews& inputs, const TensorViews& outputs, const Dims& given = {});
  /// Starts a run on the prepared buffers, in the order of `stream`: a `cudaStream_t`, which may be
  /// capturing. It neither allocates nor waits, unless control flow or an extent depends on data. On the CPU,
  /// the stream is null and the run is over on return. Returns whether the run was captured.
  bool enqueue(void* stream = nullptr);
  /// Waits for what was enqueued, and throws a fault that it met, such as an index out of range.
  void check();
  /// An output's shape in the latest run. One that depends on data lies row-major at the start of a buffer
  /// that has the port's shape, its upper bound.
  std::vector<std::int64_t> output_shape(const std::string& name);

  /// Times runs on the device, without the copies to and from the host.
  Benchmark bench(const Tensors& inputs, const Dims& given = {}, const BenchOptions& options = {});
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
