#pragma once

#include <array>
#include <optional>

#include "backend/cuda/hopper/product.h"
#include "ir/calls.h"

// An attention call and the views around it, as `kernels/hopper/attention.cuh` addresses them.

namespace netrun::backend::cuda {

/// Element [batch, head, row, column] lies at `start` plus the sum of subscript / repeat * stride.
template <class Number>
struct ViewNumbers {
  Number start = 0;
  std::array<Number, 4> extents{};
  std::array<Number, 4> strides{};
  std::array<Number, 4> repeats{};
};

/// Its own numbers are the typical values of the `exact` ones.
struct StridedView : ViewNumbers<std::int64_t> {
  ir::ValueId value = -1;
  ViewNumbers<ir::Extent> exact;

  ViewNumbers<std::int64_t> at(const ir::Dims& dims) const;
};

struct FusedAttention {
  Type type = Type::f16;
  StridedView queries;
  StridedView keys;
  StridedView values;
  /// Over [batch, head, query, key]. Like the output, it repeats only where its stride is 0.
  std::optional<StridedView> mask;
  Type mask_type = Type::boolean;
  /// With a tail, it gives row-major positions in the tail's result.
  StridedView output;
  /// An elementwise formula on the result, as a product whose sums that is.
  std::optional<Product> tail;
  /// Of packed operands, whose rows then follow each other through the whole batch.
  std::optional<ir::ValueId> starts;
  bool causal = false;
  double scale = 1;
};

/// Whether `call` is an attention, packed or not, that the kernel can compute from dense tensors.
bool is_fusable_attention(const ir::Graph& graph, const ir::Node& call);

/// A region of one such call, any strided views that it reads, and perhaps a formula on its result.
std::optional<FusedAttention> match_attention(const ir::Graph& region);

/// The `Config` struct of the attention kernels, with `more` members.
std::string attention_config(const FusedAttention& attention, std::string_view more);

}  // namespace netrun::backend::cuda
