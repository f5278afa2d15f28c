#pragma once

#include <unordered_map>

#include "python/binding/setup.h"

namespace netrun::python {

/// A context, with what a call needs to know of its engine.
struct Runner {
  explicit Runner(const Engine& owner)
      : engine(owner), context(owner.create_context()), gpu(owner.device().ordinal()) {}

  Engine engine;
  Context context;
  std::optional<int> gpu;
  /// By `hash_of` the inputs.
  std::unordered_map<std::size_t, Setup> setups;
  /// One call is several of the context's, so that cannot tell when two threads interleave. The GIL guards
  /// it.
  bool is_busy = false;
};

/// Runs on arrays by name, in their own memory where it can, and returns arrays of the same library. With
/// `checks`, a run on a GPU that can fault is waited for.
nb::dict call(Runner& runner, const nb::dict& inputs, const Dims& given, bool checks);

}  // namespace netrun::python
