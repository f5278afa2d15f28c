#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "backend/plan.h"
#include "backend/running/memory.h"
#include "backend/running/timing.h"

namespace netrun::backend {

/// Is shown a step with the tensors that it read and wrote, which pair up with its region's ports.
using StepObserver =
    std::function<void(const PlannedStep&, std::span<const Tensor> inputs, std::span<const Tensor> outputs)>;

/// Throws an `Error` if the device is a mere target.
std::unique_ptr<Stream> open_stream(Device& device);

/// What an execution shares with the others of its `Session`.
struct Surroundings {
  std::shared_ptr<Stream> stream;
  Buffers buffers;
  /// Follow the steps in every run.
  std::vector<Launch> epilogue;
};

/// A plan with the memory and the stream to run it, for one thread at a time. Ports are numbered as in the
/// graph. Tensors are in logical order, and a raw buffer is in its port's format.
class Execution {
 public:
  /// With a stream and memory of its own. Throws an `Error` if the plan's device cannot run.
  explicit Execution(std::shared_ptr<const Plan> plan);
  /// A `sibling` differs only in its ports' buffers, so the steps that touch none are not bound again.
  Execution(std::shared_ptr<const Plan> plan, Surroundings surroundings, const Execution* sibling);
  ~Execution();
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;

  const Plan& plan() const { return *plan_; }
  const Buffers& buffers() const { return memory_->buffers(); }

  /// An input keeps its value from run to run. A wrong type, shape or size is an `Error`.
  void set_input(std::size_t port, const Tensor& tensor);
  void set_raw_input(std::size_t port, std::span<const std::byte> buffer);
  /// Waits for the run. An index out of range is an `Error` at its step's line.
  void run();
  Tensor input(std::size_t port);
  Tensor output(std::size_t port);
  /// As of the latest run, since it may depend on data.
  std::vector<std::int64_t> output_shape(std::size_t port) const;
  /// Flat, of the output's type.
  Tensor raw_output(std::size_t port);

  /// Starts a run on what the buffers hold, as `Recording::enqueue_on` does.
  bool enqueue(void* host_stream) { return recording_->enqueue_on(host_stream); }
  /// Waits, and throws the fault of any run since the last call.
  void throw_if_faulted();

  /// Sets all inputs, runs, and returns all outputs.
  std::vector<Tensor> run(std::span<const Tensor> inputs);
  /// As `run()`, one step at a time.
  void trace(const StepObserver& observer);

  /// These two run on the inputs that are set, and leave out the copies to and from the host.
  Timing time(const Effort& least = {});
  /// The microseconds that each step adds to a run.
  std::vector<double> profile();

 private:
  void require_inputs() const;
  void bind(std::vector<Launch> epilogue, const Execution* sibling);

  std::shared_ptr<const Plan> plan_;
  std::shared_ptr<Stream> stream_;
  std::unique_ptr<Memory> memory_;
  /// One for each step.
  std::vector<Launch> launches_;
  std::unique_ptr<Recording> recording_;
  std::vector<bool> is_set_;
};

/// Compiles and runs one step alone, with any tactic that was offered for it. Tensors pair up with the
/// region's ports. Outputs, workspace and the inputs' padding start as NaNs, so that a tactic cannot rely on
/// them. Passes `Unsupported` on.
std::vector<Tensor> run_step(Device& device, const Step& step, const Tactic& tactic,
                             std::span<const Tensor> inputs);

}  // namespace netrun::backend
