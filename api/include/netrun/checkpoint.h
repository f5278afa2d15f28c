#pragma once

#include <netrun/tensor.h>

#include <string>
#include <vector>

// Looking into a file of weights.

namespace netrun {

/// Whether `source` is an `hf://` address or a folder, or is named like a file of weights.
bool is_checkpoint(const std::string& source);
/// Reads all that a script's `weights` can.
Tensors load_checkpoint(const std::string& source);

struct WeightInfo {
  std::string name;
  Type type = Type::f32;
  std::vector<std::int64_t> shape;
  std::int64_t elements = 0;
  std::size_t bytes = 0;
};

/// What `load_checkpoint` would give, in order of name. It keeps none of their elements.
std::vector<WeightInfo> list_checkpoint(const std::string& source);

/// A scope or a tensor, or both.
struct WeightTree {
  /// As a script spells it. Scopes with one member are joined to it, as in `encoder.layer`, and numbered
  /// neighbours that are alike stand once, as in `[1..5]`.
  std::string name;
  /// The type and shape of the tensor of this name, as `f32[64, 3, 7, 7]`, if there is one.
  std::string tensor;
  std::vector<WeightTree> members;
};

/// The outermost scopes and tensors, with numbers in their names in numeric order.
std::vector<WeightTree> arrange_weights(const std::vector<WeightInfo>& weights);

}  // namespace netrun
