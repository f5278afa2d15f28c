#pragma once

#include "python/binding/setup.h"

namespace netrun::python {

/// A context, with what a call needs to know of its engine.
struct Runner {
  explicit Runner(const Engine& owner)
      : engine(owner), context(owner.create_context()), gpu(owner.device().ordinal()) {}

  Engine engine;
  Context context;
  std::optional<int> gpu;
  /// Of the latest call.
  std::optional<Setup> setup;
  /// One call is several of the context's, so that cannot tell when two threads interleave. The GIL guards
  /// it.
  bool is_busy = false;
};

/// Runs on arrays by name, in their own memory where it can, and returns arrays of the same library. With
/// `checks`, a run on a GPU that can fault is waited for.
nb::dict call(Runner& runner, const nb::dict& inputs, const Dims& given, bool checks);

}  // namespace netrun::python
