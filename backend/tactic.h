#pragma once

#include <netrun/tensor.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "ir/extent.h"

namespace netrun::backend {

class HostState;
class Stream;

/// Constant data in the form that a tactic reads. Equal `sources` (by address) and `recipe` mean equal
/// bytes, so tactics and plans share one copy.
struct Packing {
  std::vector<Tensor> sources;
  std::string recipe;
  /// May run on any thread.
  std::function<Tensor()> pack;
};

/// Device addresses, each aligned to 256 bytes. The padding of a layout holds anything and must have no
/// effect; a tactic leaves an output's padding alone or writes zeros there.
struct Bindings {
  /// In the order of the region's ports.
  std::vector<void*> inputs;
  std::vector<void*> outputs;
  /// In the order of `Tactic::constants`.
  std::vector<void*> constants;
  /// What the extents of a general step are evaluated at.
  ir::Dims dims{};
  void* workspace = nullptr;
  /// A step that meets an index out of range stores `fault_code`, which is not 0, here.
  std::int32_t* fault = nullptr;
  std::int32_t fault_code = 0;
  /// The step's place in the run, so that neighbours can walk memory in opposite directions.
  std::size_t position = 0;
  /// For steps that hold other steps.
  HostState* host = nullptr;
};

/// Enqueues a step on the stream that it was bound to, without allocating or waiting.
using Launch = std::function<void()>;

inline Launch in_turn(std::vector<Launch> launches) {
  return [launches = std::move(launches)] {
    for (const Launch& launch : launches) launch();
  };
}

/// One way to compute one step. It does not refer to the `Step` that it was offered for.
struct Tactic {
  /// `netrun`, `cudnn`, `cublas`, `onednn` or `plugin`.
  std::string provider;
  /// Unique among the step's tactics, and the same on every build.
  std::string name;
  /// The cost model's guess at what the step adds to a run.
  double estimated_us = 0;
  /// What using the provider at all adds to a process's start, such as loading its library.
  double startup_us = 0;
  std::size_t workspace = 0;
  /// An input that may lie where the first output does, if no later step reads it. -1 if there is none.
  int updated_input = -1;
  std::vector<Packing> constants;
  /// The device code that must be compiled before `bind`; each is a whole translation unit.
  std::vector<std::string> sources;
  /// Throws `Unsupported` if the tactic turns out not to run here, so that the next one is tried.
  std::function<Launch(const Bindings&, Stream&)> bind;

  /// Its sources and constants serve every size of a general step. Other offers for such a step are dropped.
  bool is_general = false;
  /// Optional, for a general tactic whose name, workspace or `bind` differs by size: gives those three.
  std::function<Tactic(const ir::Dims&)> resize{};
};

/// A library is missing, or declines a problem that only it can judge.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace netrun::backend
