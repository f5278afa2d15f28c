#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/cuda/hopper/fused_code.h"
#include "backend/cuda/launch.h"
#include "backend/cuda/target.h"
#include "kernels/hopper/mma_geometry.cuh"

// What the kernels on `kernels/hopper/mma.cuh` share.

namespace netrun::backend::cuda {

/// A region in which each stage reads the result of the one before. A stage is a product with one factor,
/// or without sums at all, and its tail. Nothing else reads what passes between them.
struct Chain {
  /// The formula that defines the first product's input.
  std::optional<Product> prologue;
  /// 1x1 convolutions or matmuls, but for the depthwise convolution at `depthwise`.
  std::vector<Product> products;
  std::optional<std::size_t> depthwise;
  /// A formula of the last product's sum over each image, which may leave the region beside it.
  std::optional<Product> pool;
  /// Of each stage's result.
  std::vector<ir::Extent> volumes;

  /// Whether none is empty or too large for the kernels' 32-bit positions.
  bool has_room_at(const ir::Dims& dims) const;
};

/// A stage with no sums, which defines the input of `product` by `formula`.
Product source_stage(const Product& product, BoundFormula formula);

/// The generated code and the constants of a kernel with several tails.
class ChainCode {
 public:
  /// Declares the struct `name`, for `stage` or else for none. False if the tail reads too many tensors.
  bool add_tail(const ir::Graph& region, const Product* stage, int run_columns, std::string_view name);
  /// Returns where it will be.
  Address add_constant(Packing packing);

  const std::string& text() const { return text_; }
  const std::vector<Packing>& constants() const { return constants_; }
  const FusedCode& tail(std::size_t nth) const { return tails_[nth]; }
  /// Appends an argument for each tail.
  Arguments with_tails(Arguments arguments, const Bindings& bindings) const;

 private:
  std::string text_;
  std::vector<Packing> constants_;
  std::vector<FusedCode> tails_;
};

/// How the tiles of a product's weights follow each other.
enum class TileOrder : std::uint8_t {
  /// All the steps of K for some columns, then those of the next.
  by_columns,
  by_steps,
  /// As `by_columns`, with K shuffled within each span, so that a lane's part of it is one run.
  by_columns_in_spans,
};

/// The weights as tiles for `mma.cuh`, with zeros for any block's overhang in the outer direction.
Packing tile_packing(const Product& product, TileOrder order);
/// No block takes more channels of a packing at once.
inline constexpr int largest_overhang = 256;

/// As a template argument.
std::string initializer(const hopper::WarpGrid& grid);

/// Roughly the instructions that a tail takes for one element.
double tail_instructions(const FusedCode& tail);

/// On `kernels/hopper/depthwise.cuh`.
std::vector<Tactic> depthwise_tactics(const ir::Graph& region, const Chain& chain, const Target& target);
/// On `kernels/hopper/thin.cuh`.
std::vector<Tactic> thin_tactics(const ir::Graph& region, const Chain& chain, const Target& target);

}  // namespace netrun::backend::cuda
