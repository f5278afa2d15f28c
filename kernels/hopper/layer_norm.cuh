// Layer norm in one pass over memory. `kMembers` neighbouring lanes hold a row of `kRuns` runs in registers.
// The generated `Fused` (see fragment.cuh) gives the row through `load_source`, and its tail takes the
// normalized values in place of sums. A `Second` tail, if there is one, computes another result from that.
#pragma once

#include "kernels/dependency.cuh"
#include "kernels/hopper/fragment.cuh"
#include "kernels/hopper/norm_arguments.cuh"

namespace hopper {

template <int kMembers>
__device__ f32 sum_over_members(f32 value) {
#pragma unroll
  for (int distance = 1; distance < kMembers; distance *= 2) value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

/// With `kEarly`, the gain and the bias are loaded while the step before still runs.
template <int kRuns, int kMembers, bool kEarly, class Fused, class... Second>
__device__ void layer_norm(const NormArguments& arguments, const Fused& fused, const Second&... second) {
  constexpr int kOwn = (kRuns + kMembers - 1) / kMembers;
  constexpr f32 kPerColumn = 1.0F / (kRuns * kRunColumns);
  const u32 block = arguments.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const u32 first_row = block * (blockDim.x / kMembers);
  const u32 own_row = first_row + threadIdx.x / kMembers;
  // Places past the edge repeat the last one, so that every lane takes part in the sums.
  const u32 row = min(own_row, arguments.rows - 1);
  const auto exists = [](int nth) {
    return kRuns % kMembers == 0 || threadIdx.x % kMembers + nth * kMembers < kRuns;
  };
  const auto run = [&](int nth) { return exists(nth) ? threadIdx.x % kMembers + nth * kMembers : kRuns - 1; };

  allow_next_step();
  typename Fused::PerColumn columns[kOwn];
#pragma unroll
  for (int nth = 0; kEarly && nth < kOwn; ++nth) columns[nth] = fused.load_column(run(nth));
  wait_for_previous_step();
  const u32 rows = arguments.live_rows == nullptr ? arguments.rows : *arguments.live_rows;
  if (first_row >= rows) return;

  Run values[kOwn];
#pragma unroll
  for (int nth = 0; nth < kOwn; ++nth) values[nth] = fused.load_source(row, run(nth));
  const auto mean_of = [&](auto term) {
    f32 total = 0;
#pragma unroll
    for (int nth = 0; nth < kOwn; ++nth) {
      f32 part = 0;
#pragma unroll
      for (f32& value : values[nth].lanes) part += term(value);
      total += exists(nth) ? part : 0;
    }
    return sum_over_members<kMembers>(total) * kPerColumn;
  };
  const f32 mean = mean_of([](f32 value) { return value; });
  const f32 scale =
      rsqrtf(mean_of([&](f32 value) { return (value - mean) * (value - mean); }) + arguments.epsilon);

#pragma unroll
  for (int nth = 0; nth < kOwn; ++nth) {
    if (own_row >= rows || !exists(nth)) continue;
#pragma unroll
    for (f32& value : values[nth].lanes) value = (value - mean) * scale;
    const auto result =
        fused.compute(row, run(nth), values[nth], kEarly ? columns[nth] : fused.load_column(run(nth)),
                      fused.load_element(row, run(nth)));
    fused.store(row, run(nth), result);
    (finish(second, row, run(nth), result, second.load_column(run(nth)), second.load_element(row, run(nth))),
     ...);
  }
}

}  // namespace hopper
