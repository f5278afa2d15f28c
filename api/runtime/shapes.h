#pragma once

#include <netrun/engine.h>

#include "backend/engine/engine.h"
#include "backend/running/recent.h"

namespace netrun::api {

/// All that follows from the inputs' shapes.
struct KnownShape {
  std::shared_ptr<const backend::Plan> plan;
  Ports ports;
};

/// Remembers the shapes that a context met lately, since solving for the dimensions takes longer than a
/// small network's run.
class Shapes {
 public:
  explicit Shapes(const backend::Engine& engine) : engine_(&engine) {}

  /// Wrong names, types and extents are `Error`s. Of the inputs' data, it reads that of shape tensors.
  std::shared_ptr<const KnownShape> find(const TensorViews& inputs, const Dims& given);

 private:
  using Key = std::pair<std::vector<std::int64_t>, Dims>;

  const backend::Engine* engine_;
  backend::Recent<Key, std::shared_ptr<const KnownShape>> known_;
};

/// Neither copies the elements nor keeps them alive.
Tensor tensor_over(const TensorView& view);
TensorViews views_of(const Tensors& tensors);

}  // namespace netrun::api
