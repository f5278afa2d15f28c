#pragma once

#include "backend/cuda/hopper/attention.h"
#include "backend/cuda/hopper/fused_code.h"
#include "backend/cuda/hopper/source.h"
#include "backend/cuda/target.h"
#include "kernels/hopper/attention_arguments.cuh"

namespace netrun::backend::cuda {

/// A view, and where a step finds the tensor that it lies in.
struct PlacedView {
  StridedView ranged;
  Address address;
  std::int64_t element_bytes = 0;

  hopper::HeadRows as_rows(const Bindings& bindings) const {
    const ViewNumbers<std::int64_t> view = ranged.at(bindings.dims);
    return {static_cast<std::byte*>(address.in(bindings)) + view.start * element_bytes, view.strides[0],
            view.strides[1], view.strides[2]};
  }

  hopper::RepeatedRows as_repeated(const Bindings& bindings) const {
    const ViewNumbers<std::int64_t> view = ranged.at(bindings.dims);
    return {as_rows(bindings), static_cast<unsigned>(view.repeats[0]),
            static_cast<unsigned>(view.repeats[1])};
  }

  hopper::HeadSource as_source(const Bindings& bindings, int tile_rows, bool packed) const {
    const ViewNumbers<std::int64_t> view = ranged.at(bindings.dims);
    std::vector extents{static_cast<std::uint64_t>(view.extents[3])};
    std::vector<std::uint64_t> pitches;
    for (int axis = 2; axis >= 0; --axis) {
      extents.push_back(ceil_div(view.extents[axis], view.repeats[axis]));
      // An axis with one position has no stride, but the driver wants one.
      pitches.push_back((view.strides[axis] > 0 ? view.strides[axis] : view.extents[3]) * element_bytes);
    }
    auto* first = static_cast<std::byte*>(as_rows(bindings).address);
    if (packed) {
      // In place of the batch, a window of rows that ends at each row, as `HeadLoader` wants.
      extents.back() = extents.back() * extents[1] + 1;
      pitches.back() = pitches[0];
      first -= extents[1] * pitches[0];
    }
    return {tiled_map(first, extents, pitches, tile_rows), static_cast<unsigned>(view.repeats[0]),
            static_cast<unsigned>(view.repeats[1])};
  }
};

/// A constant is appended to `constants`.
inline PlacedView place_view(const ir::Graph& region, const StridedView& view,
                             std::vector<Packing>& constants) {
  return {view, address_of(region, view.value, constants),
          static_cast<std::int64_t>(size_of(region.values[view.value].type))};
}

}  // namespace netrun::backend::cuda
