#pragma once

#include <map>
#include <set>
#include <string>

#include "frontend/onnx/definition.h"

namespace netrun::onnx {

struct StoredWeight {
  Tensor tensor;
  /// What it stands for, which may be its transpose.
  Value value;
  /// Its layer's scope, or its own path if it has none.
  std::string holder;
};

/// By their paths in the weights file.
using StoredWeights = std::map<std::string, StoredWeight>;

/// The paths and holders of those that have the name and shape of one of the model's tensors, and yet hold
/// other values or are not all that was made from it. Replacing one from the model's checkpoint would go
/// wrong unnoticed.
std::set<std::string> misleading_names(const StoredWeights& stored);

}  // namespace netrun::onnx
