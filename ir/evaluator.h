#pragma once

#include <netrun/error.h>

#include <memory>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace netrun::ir {

/// Runs a graph whose extents are constant on all cores, ignoring layouts. Tensors pair up with its ports.
/// An index out of range throws an `Error` at the node's location.
std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs);

/// An index was out of range.
class IndexFault : public Error {
 public:
  using Error::Error;
};

/// A formula with constant extents, ready to run on buffers that lie in their values' layouts. Its results
/// do not depend on the number of threads. Several threads may run it at once.
class CompiledFormula {
 public:
  CompiledFormula(const Formula& formula, std::vector<Value> inputs, const Value& output);

  /// Leaves the output's padding alone. May throw an `IndexFault`, which has no location.
  void run(std::span<const void* const> inputs, void* output) const;

  /// A rough guess at the processor cycles that a run takes, summed over all cores.
  double cycles() const;

 private:
  struct Stages;
  std::shared_ptr<const Stages> stages_;
};

}  // namespace netrun::ir
