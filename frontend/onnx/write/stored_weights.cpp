#include "frontend/onnx/write/stored_weights.h"

#include <algorithm>
#include <vector>

#include "frontend/onnx/names.h"

namespace netrun::onnx {
namespace {

/// The model's own tensors that a constant is, or was worked out from.
std::vector<Value> origins_of(const Value& constant) {
  std::vector<Value> origins;
  std::set<Value> seen;
  for (std::vector pending{constant}; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (!seen.insert(value).second) continue;
    if (value->folded_from.empty()) origins.push_back(value);
    pending.insert(pending.end(), value->folded_from.begin(), value->folded_from.end());
  }
  return origins;
}

}  // namespace

std::set<std::string> misleading_names(const StoredWeights& stored) {
  std::map<Value, int> uses;
  for (const auto& [path, weight] : stored) {
    for (const Value& origin : origins_of(weight.value)) ++uses[origin];
  }
  std::set<std::string> names;
  for (const auto& [origin, count] : uses) {
    const auto namesake = stored.find(join_path(path_parts(origin->name)));
    if (namesake == stored.end()) continue;
    const Tensor& ours = namesake->second.tensor;
    const Tensor& theirs = *origin.constant();
    if (ours.shape() == theirs.shape() && (count > 1 || !ours.has_bytes_of(theirs.to(ours.type()))))
      names.insert({namesake->first, namesake->second.holder});
  }
  return names;
}

}  // namespace netrun::onnx
