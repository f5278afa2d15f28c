// Maxima of runs of 16-bit floats, two lanes to an instruction.
#pragma once

#include "kernels/hopper/fragment.cuh"

namespace hopper {

template <class Element>
__device__ Vector<Element, kRunColumns> lowest_run() {
  Vector<Element, kRunColumns> values;
#pragma unroll
  for (Element& value : values.lanes) value = Element(__int_as_float(0xFF800000));
  return values;
}

/// NaN passes through.
template <class Element>
__device__ Vector<Element, kRunColumns> larger(Vector<Element, kRunColumns> a,
                                               Vector<Element, kRunColumns> b) {
  using Pairs = Vector<u32, kRunColumns / 2>;
  Pairs pairs = bit_cast<Pairs>(a);
#pragma unroll
  for (int i = 0; i < kRunColumns / 2; ++i)
    pairs[i] = maximum_of_pairs<Element>(pairs[i], bit_cast<Pairs>(b)[i]);
  return bit_cast<Vector<Element, kRunColumns>>(pairs);
}

}  // namespace hopper
