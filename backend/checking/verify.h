#pragma once

#include <netrun/error.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend/checking/compare.h"
#include "backend/running/execution.h"

namespace netrun::backend {

struct VerifyOptions {
  /// Also runs each step alone with every other tactic that the device offers for it.
  bool all_tactics = false;
  /// Limits those to the ones whose names contain this.
  std::string tactic_filter{};
  /// Another framework's results, by output name, each of its output's shape.
  Tensors expected;
};

/// One result beside its reference.
struct Finding {
  /// Of the step or the output.
  std::string name;
  /// For a step, as `provider/name`.
  std::string tactic;
  Difference difference;
  Tolerance tolerance;
  /// If the result departs: by how much, at the line to blame.
  std::optional<Diagnostic> failure;
};

/// A tactic that threw `Unsupported`.
struct SkippedTactic {
  std::string step;
  std::string tactic;
  std::string reason;
};

struct Verification {
  /// In the order of a run, one for each tactic and each output of its step.
  std::vector<Finding> steps;
  std::vector<Finding> outputs;
  /// Of the outputs that `VerifyOptions::expected` has.
  std::vector<Finding> expected;
  std::vector<SkippedTactic> skipped;

  /// In the order above, so the first names the first source line that departs.
  std::vector<Diagnostic> failures() const;
};

/// Checks each step against the reference on the inputs that the step really got, then the outputs against
/// the reference for all of `network`, which is the graph as the front end made it. The reference is the
/// evaluator with narrow floats held in f32. `inputs` pair up with the network's ports.
Verification verify(const ir::Graph& network, Execution& execution, std::span<const Tensor> inputs,
                    const VerifyOptions& options = {});

}  // namespace netrun::backend
