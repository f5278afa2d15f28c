#pragma once

#include <optional>
#include <vector>

#include "ir/calls.h"
#include "ir/inverse.h"
#include "kernels/hopper/arguments.cuh"

namespace netrun::backend::cuda {

/// Constant weights, whatever their order: element (column, channel, tap) is at the sum of each times its
/// stride.
struct Weights {
  Tensor tensor;
  std::int64_t channels = 0;
  std::int64_t taps = 1;
  std::int64_t column_stride = 0;
  std::int64_t channel_stride = 0;
  /// Their left operand is another product's sums in registers, whose channels are shuffled as columns are.
  bool follows_sums = false;
  /// Which of the tensor's columns are packed, in order. Empty for all.
  std::vector<std::int64_t> columns{};
  /// Of a grouped convolution. `channels` is then what the widest band spans.
  std::optional<hopper::Bands> bands{};
  /// They are f32, and both operands may be rounded for the tensor cores.
  bool is_tf32 = false;

  int element_bytes() const { return static_cast<int>(size_of(tensor.type())); }
};

/// One convolution or matmul, seen as a matrix with a row for each output position.
struct Factor {
  ir::ValueId input = -1;
  ir::ValueId output = -1;
  Weights weights;
  /// A matmul has an image for each row, and no axes.
  std::int64_t images = 0;
  std::vector<ir::WindowAxis> axes;
  /// What `images` and `axes` are the typical values of.
  ir::Extent image_count;
  ir::WindowExtents extents;
  /// From pixel to pixel of an input that is a slice, in elements; 0 for any other.
  std::int64_t pitch = 0;

  /// With the numbers of one shape, and no extents.
  Factor at(const ir::Dims& dims) const;
  std::int64_t rows() const;
  std::int64_t input_positions() const;
  std::int64_t input_channels() const;
  /// Whether the rows are other than the input's own positions.
  bool is_windowed() const;
};

/// A formula with the values that it reads.
struct BoundFormula {
  ir::Formula formula;
  std::vector<ir::ValueId> operands;
};

/// A formula whose every element reads another element of a convolution's result, and so can be stored as
/// that is finished: the next block's norm and activation, or the interleaving of a transposed convolution.
struct Sequel {
  BoundFormula formula;
  /// Its one read of that result.
  ir::Expr source;
  ir::ValueId output = -1;

  /// Where the result's element `at` goes.
  std::optional<ir::Inverse> destination(const ir::Shape& at) const;
};

/// A region that the tensor cores can compute: [prologue], the sum of one or two factors, tail, [pool,
/// [formula]].
struct Product {
  /// Of the operands. i8 gives i32, fp8 gives f32, and the others their own type.
  Type type = Type::f16;
  /// The result is f32 instead, as that of a matmul which a norm is folded into.
  bool is_widened = false;
  /// At the typical size.
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  /// The axis of the result that the columns run along.
  int column_axis = 0;
  /// Defines the input of the only factor.
  std::optional<BoundFormula> prologue;
  std::vector<Factor> factors;
  /// Its reads of the first factor's output stand for the sum of all factors, and it reads no other's.
  BoundFormula tail;
  std::optional<ir::MaxPool> pool;
  /// Reads the pool's result in place, as a quantization does.
  std::optional<BoundFormula> after_pool;
  /// Reads `output`, which then need not leave the region.
  std::optional<Sequel> sequel;
  /// The tail reads these only at its own row, and they never reach memory.
  std::vector<ir::RowMoments> moments;
  /// The row statistics of `output`, which are the region's second result.
  std::optional<ir::ValueId> statistics;
  /// Of a matmul whose rows are packed, as in `ir/packed_rows.h`.
  std::optional<ir::ValueId> starts;
  ir::ValueId output = -1;
};

Type result_type(const Product& product);
/// Whether it is in true f32.
bool is_exact(const Product& product);
/// Whether it has what only `gemm` takes: groups, f32, or a sequel.
bool needs_gemm(const Product& product);

/// The first factor of a product and the axes of its pool, if it has one, at one shape.
struct PooledConv {
  Factor conv;
  std::vector<ir::WindowAxis> pool;
};

/// Nothing if the input is empty, or the positions do not fit 30 bits.
std::optional<PooledConv> pooled_conv_at(const Product& product, const ir::Dims& dims);

std::optional<Product> match_product(const ir::Graph& region);

/// Whether the product's pool takes whole runs of its own 16-bit type.
bool pools_whole_runs(const ir::Graph& region, const Product& product);

/// A convolution, but not a depthwise one, or a matmul, whose weights are constant.
std::optional<Factor> as_factor(const ir::Graph& region, const ir::Node& node);

/// Whether the formula `node` has the shape of the factor's result, and reads that in place only.
bool is_tail_of(const ir::Graph& region, const ir::Node& node, const Factor& factor);

/// The constants and the nodes that are `wanted`, as a region whose values keep their numbers. The last of
/// those nodes gives its output.
ir::Graph part_of(const ir::Graph& region, const std::function<bool(const ir::Node&)>& wanted);

/// A formula that only reads `value`.
BoundFormula identity_formula(const ir::Graph& region, ir::ValueId value);

}  // namespace netrun::backend::cuda
