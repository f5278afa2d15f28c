#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/step.h"

namespace netrun::backend::cuda::test {

/// A step, and inputs on which each of its tactics must agree with the evaluator.
struct Case {
  Step step;
  /// In logical order.
  std::vector<Tensor> inputs;
  /// The relative error allowed in each element. Without it, the result is judged as a whole.
  std::optional<double> element_error;
  /// An index is out of range, which every tactic must report.
  bool faults = false;
};

/// With random inputs. Integers lie in [0, 3).
Case make_case(std::string name, ir::Graph region);

/// Every operation and cast on every type, over the values at which they are most easily wrong.
std::vector<Case> operation_cases();
/// Chosen to reach every schedule, and every way to read memory.
std::vector<Case> access_cases();
/// The same for the schedules that only a problem which fills the GPU gets, given one multiprocessor.
std::vector<Case> large_cases();
/// The formulas of seeded random networks, in random layouts.
std::vector<Case> random_cases(int seeds);

// Some of these at any size, for the tests of structure.

ir::Graph reformat(Type type, const ir::Shape& shape, const ir::Layout& from, const ir::Layout& to);
/// Over the two last axes of a channels-last f16 tensor.
ir::Graph global_mean(const ir::Shape& shape);
/// Channels-last f16, padded to keep the size.
ir::Graph wide_max_pool(const ir::Shape& shape, int window);
/// 3 by 3, channels-last, with a bias and a relu.
ir::Graph depthwise(Type type, const ir::Shape& shape, int stride);
/// Channels-last, padded to keep the size.
ir::Graph convolution(Type type, const ir::Shape& shape, int channels, int window);

}  // namespace netrun::backend::cuda::test
