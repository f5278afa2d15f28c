// What the CUDA text of a script sees of its tensors.
#pragma once

#include "kernels/dependency.cuh"
#include "kernels/types.cuh"

#pragma nv_diag_suppress declared_but_not_referenced

/// Is indexed in logical order, whatever its format. `VectorAxis` is -1 if no axis is cut into vectors.
template <class T, int Rank, int VectorAxis, int Lanes>
struct TensorAccessor {
  T* data;
  Fault fault;
  i64 shape[Rank > 0 ? Rank : 1];
  /// In scalars. On the vectorized axis, from one vector to the next.
  i64 strides[Rank > 0 ? Rank : 1];

  /// An index out of range fails the run, and touches nothing outside the tensor.
  template <class... Indices>
    requires(sizeof...(Indices) == Rank)
  __device__ T& operator()(Indices... indices) const {
    const i64 place[] = {static_cast<i64>(indices)..., 0};
    i64 offset = 0;
    bool outside = false;
#pragma unroll
    for (int axis = 0; axis < Rank; ++axis) {
      const u64 index = place[axis];
      outside |= index >= static_cast<u64>(shape[axis]);
      offset += axis == VectorAxis ? index / Lanes * strides[axis] + index % Lanes : index * strides[axis];
    }
    fault.report_if(outside);
    return data[outside ? 0 : offset];
  }

  /// The number of elements, without padding.
  __device__ i64 size() const {
    i64 count = 1;
#pragma unroll
    for (int axis = 0; axis < Rank; ++axis) count *= shape[axis];
    return count;
  }
};
