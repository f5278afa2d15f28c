#pragma once

#include <vector>

#include "backend/cuda/hopper/product.h"
#include "backend/tactic.h"

namespace netrun::backend::cuda {

/// The blocks of K that `weights` take: for each tap, its channels padded to whole blocks.
std::int64_t block_count(const Weights& weights);

/// How many channels one block of K holds.
int block_channels(const Weights& weights);

/// The steps of a block that hold channels in any of the factors.
int used_steps(const Product& product);

/// `columns` rounded up to whole chunks.
std::int64_t padded_columns(std::int64_t columns);

/// Lays the factors' blocks end to end, as wgmma reads them from shared memory: [block][column][128 swizzled
/// bytes], with columns shuffled as `kernels/hopper/fragment.cuh` explains. Any tile of a block is then one
/// flat copy, so all tilings share this packing.
Tensor pack_weights(const std::vector<Weights>& factors, std::int64_t columns);

/// The product's weights, to be packed so.
Packing weight_packing(const Product& product);

/// The same for one convolution whose K is `depth` long, with each channel of each tap at its `place`.
/// `order` tells such arrangements apart.
Packing rearranged_packing(const Product& product, std::string_view order, std::int64_t depth,
                           std::function<std::int64_t(std::int64_t channel, std::int64_t tap)> place);

}  // namespace netrun::backend::cuda
