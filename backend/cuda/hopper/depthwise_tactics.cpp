#include <fmt/format.h>

#include <algorithm>

#include "backend/cuda/codegen/emitter.h"
#include "backend/cuda/family.h"
#include "backend/cuda/hopper/chain.h"
#include "backend/cuda/hopper/depthwise_tiling.h"
#include "backend/cuda/hopper/source.h"

namespace netrun::backend::cuda {
namespace {

using hopper::DepthwiseGeometry;

/// A pixel of the input, with its skew, is one row of the copy engine's box.
constexpr int most_inputs = 240;
/// A thread holds the whole window's weights.
constexpr int most_taps = 81;
constexpr int longest_step = 32;

/// What all tilings of one step share.
struct Block {
  Type type = Type::f16;
  /// All but its sizes.
  DepthwiseProblem problem;
  ir::Extent bytes;
  ChainCode code;
  /// The first stage, and the depthwise one.
  Factor source, filter;
  Address input;
  /// A missing stage has the taps' address.
  Address expand, taps, project;
};

/// A 1-D convolution is one of a single column.
Factor in_two_axes(Factor factor) {
  factor.axes.resize(2);
  return factor;
}

bool suits(const ir::WindowAxis& axis) {
  return std::max(axis.stride, axis.dilation) <= longest_step && 0 <= axis.pre_pad &&
         axis.pre_pad <= (axis.window - 1) * axis.dilation;
}

ir::Expr unconverted(const ir::Expr& expr) { return expr->op == ir::Op::convert ? expr->arguments[0] : expr; }

/// The constant that `expr` reads at the channel, if it has nothing but an element for each.
const Tensor* per_channel(const ir::Graph& region, const Product& product, const ir::Expr& expr) {
  if (expr->op != ir::Op::read || compute_type(expr->type) != Type::f32) return nullptr;
  const Tensor* constant = ir::constant_of(region, product.tail.operands[expr->operand]);
  const auto subscripts = ir::static_subscripts(expr);
  const bool fits = constant != nullptr && constant->size() == product.columns && subscripts &&
                    std::ranges::count(*subscripts, ir::Extent(product.tail.formula.indices[1])) == 1;
  return fits ? constant : nullptr;
}

/// If the tail does nothing with the sums but add a bias first, takes that out of it, for the sums to start
/// from.
std::optional<Tensor> take_bias(const ir::Graph& region, Product& product) {
  ir::Expr& body = product.tail.formula.body;
  const auto is_sums = [&](const ir::Expr& expr) {
    return expr->op == ir::Op::read && product.tail.operands[expr->operand] == product.factors[0].output;
  };
  std::vector<ir::Expr> users;
  ir::visit(body, [&](const ir::Expr& expr) {
    if (std::ranges::any_of(expr->arguments, is_sums)) users.push_back(expr);
  });
  if (users.size() != 1 || users[0]->op != ir::Op::add) return std::nullopt;
  const int side = is_sums(users[0]->arguments[0]) ? 0 : 1;
  const Tensor* bias = per_channel(region, product, unconverted(users[0]->arguments[1 - side]));
  if (bias == nullptr) return std::nullopt;
  body = ir::rewrite(
      body, [&](const ir::Expr& expr) { return ir::same(expr, users[0]) ? expr->arguments[side] : expr; });
  return *bias;
}

/// As `hopper::DepthwiseWeights` has it.
Packing tap_packing(const Weights& weights, const std::array<std::optional<Tensor>, 2>& biases) {
  Packing packing{{weights.tensor},
                  fmt::format("pairs of {} taps in {} channels", weights.taps, weights.channels)};
  for (const std::optional<Tensor>& bias : biases) {
    if (bias) packing.sources.push_back(*bias);
    packing.recipe += bias ? ", a bias" : ", no bias";
  }
  packing.pack = [weights, biases] {
    const std::int64_t slots = weights.taps + std::ssize(biases);
    Tensor packed(Type::f32, {(weights.channels + largest_overhang) * slots});
    const auto place = [&](const Tensor& tensor, std::int64_t first, std::int64_t count) {
      const Tensor wide = tensor.to(Type::f32);
      for (std::int64_t i = 0; i < wide.size(); ++i) {
        const std::int64_t channel = i / count;
        packed.elements<float>()[(channel / 2 * slots + first + i % count) * 2 + channel % 2] =
            wide.elements<float>()[i];
      }
    };
    place(weights.tensor, 0, weights.taps);
    for (std::int64_t slot = weights.taps; const std::optional<Tensor>& bias : biases) {
      if (bias) place(*bias, slot, 1);
      ++slot;
    }
    return packed;
  };
  return packing;
}

DepthwiseProblem describe_problem(const ir::Graph& region, const Chain& chain, const Product& filter,
                                  const ChainCode& code) {
  const auto& [inputs, outputs, pre_pads] = filter.factors[0].extents;
  const bool is_ranged = std::ranges::any_of(
      std::array{inputs, outputs, pre_pads},
      [](const ir::Shape& shape) { return std::ranges::any_of(shape, &ir::Extent::uses_dimensions); });
  const Product& first = chain.products.front();
  const Product& last = chain.products.back();
  return {.geometry = {.inputs = &first == &filter ? 0 : static_cast<int>(first.factors[0].weights.channels),
                       .channels = static_cast<int>(filter.columns),
                       .outputs = &last == &filter ? 0 : static_cast<int>(last.columns),
                       .stores = region.outputs[0].value == filter.output,
                       .pools = chain.pool.has_value(),
                       .y = {.is_ranged = is_ranged},
                       .x = {.is_ranged = is_ranged}},
          .expand_instructions = tail_instructions(code.tail(0)),
          .filter_instructions = tail_instructions(code.tail(1)),
          .project_instructions = tail_instructions(code.tail(2))};
}

ir::Extent port_bytes(const ir::Graph& region) {
  ir::Extent bytes;
  for (const auto* ports : {&region.inputs, &region.outputs}) {
    for (const ir::Port& port : *ports) {
      const ir::Value& value = region.values[port.value];
      bytes = bytes + ir::volume(value.shape) * static_cast<std::int64_t>(size_of(value.type));
    }
  }
  return bytes;
}

std::optional<Block> match_block(const ir::Graph& region, Chain chain, std::size_t position) {
  Product& filter = chain.products[position];
  const Factor& conv = filter.factors[0];
  Product* expand = position == 1 ? chain.products.data() : nullptr;
  const Product* project = position + 2 == chain.products.size() ? &chain.products.back() : nullptr;
  const Product* last = chain.pool ? &*chain.pool : project;
  const Factor& source = chain.products[0].factors[0];
  const std::size_t stages = 1 + (expand != nullptr ? 1 : 0) + (project != nullptr ? 1 : 0);
  if (chain.prologue || chain.products.size() != stages || (chain.pool && project != nullptr)) return {};
  if (conv.axes.size() > 2 || conv.weights.taps > most_taps || !std::ranges::all_of(conv.axes, suits))
    return {};
  // The filter's results pass through f32.
  if (compute_type(region.values[filter.output].type) != Type::f32) return {};
  if (!can_load(region, source) || (expand != nullptr && source.weights.channels > most_inputs)) return {};

  Block block{.type = filter.type,
              .bytes = port_bytes(region),
              .source = source,
              .filter = conv,
              .input = input_address(region, source.input)};
  ChainCode& code = block.code;
  // A pool adds up results that no store has rounded, so a cast to fp8 must not be left to one.
  if (ir::Expr& result = filter.tail.formula.body; chain.pool && result->type == Type::fp8)
    result = ir::convert(result, Type::f32);
  const std::array biases{take_bias(region, filter),
                          expand != nullptr ? take_bias(region, *expand) : std::nullopt};
  if (!code.add_tail(region, expand, hopper::kTileRun, "Expand") ||
      !code.add_tail(region, &filter, 2, "Filter") ||
      !code.add_tail(region, last, hopper::kTileRun, "Last")) {
    return {};
  }
  block.taps = code.add_constant(tap_packing(conv.weights, biases));
  block.expand =
      expand != nullptr ? code.add_constant(tile_packing(*expand, TileOrder::by_columns)) : block.taps;
  block.project =
      project != nullptr ? code.add_constant(tile_packing(*project, TileOrder::by_steps)) : block.taps;
  block.problem = describe_problem(region, chain, filter, code);
  return block;
}

std::string initializer(const hopper::DepthwiseAxis& axis) {
  return fmt::format("{{{}, {}, {}, {}, {}}}", axis.input, cuda::initializer(axis.conv), axis.strip,
                     axis.strips, axis.is_ranged);
}

/// So that the code of a ranged kernel holds no size.
DepthwiseGeometry compiled_part(DepthwiseGeometry geometry) {
  if (!geometry.y.is_ranged) return geometry;
  for (hopper::DepthwiseAxis* axis : {&geometry.y, &geometry.x})
    axis->input = axis->conv.output = axis->conv.pre_pad = 0;
  if (!geometry.pools) geometry.parts = 1;
  return geometry;
}

std::string kernel_source(const Block& block, const DepthwiseTiling& tiling) {
  const DepthwiseGeometry geometry = compiled_part(tiling.geometry);
  return fmt::format(R"(#include "kernels/hopper/depthwise.cuh"
{}
extern "C" __global__ void __launch_bounds__({}, {})
kernel(const __grid_constant__ hopper::TensorMap input, const __grid_constant__ hopper::DepthwiseWeights weights,
       const __grid_constant__ hopper::DepthwiseGeometry sized,
       const __grid_constant__ Expand expand, const __grid_constant__ Filter filter, const __grid_constant__ Last last) {{
  constexpr hopper::DepthwiseGeometry kGeometry{{{}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}}};
  hopper::depthwise<{}, kGeometry>(input, weights, sized, expand, filter, last);
}}
)",
                     block.code.text(), geometry.warps() * hopper::kWarpThreads,
                     tiling.blocks_per_multiprocessor, geometry.inputs, geometry.channels, geometry.outputs,
                     geometry.stores, geometry.pools, initializer(geometry.y), initializer(geometry.x),
                     geometry.chunk, geometry.range, geometry.parts, geometry.stages,
                     cuda::initializer(geometry.expand), cuda::initializer(geometry.project),
                     storage_name(block.type));
}

Arguments kernel_arguments(const Block& block, const Factor& source, const DepthwiseGeometry& geometry,
                           const Bindings& bindings) {
  const std::array box =
      geometry.inputs > 0 ? std::array{geometry.input_pitch(), geometry.x.expanded(), geometry.y.expanded()}
                          : std::array{geometry.chunk, geometry.x.patch(), geometry.y.patch()};
  const auto at = [&](const Address& address) { return static_cast<const char*>(address.in(bindings)); };
  return block.code.with_tails(
      Arguments()
          .add(patch_map(source, block.input.in(bindings), box))
          .add(hopper::DepthwiseWeights{at(block.expand), at(block.taps), at(block.project)})
          .add(geometry),
      bindings);
}

struct SizedBlock {
  DepthwiseProblem problem;
  /// With two spatial axes.
  Factor source;
};

/// A family, as in family.h.
struct DepthwiseFamily {
  Block block;
  Chain chain;
  Target target;
  std::vector<Packing> constants;

  std::optional<SizedBlock> at(const ir::Dims& dims) const {
    const Factor source = block.source.at(dims);
    const Factor conv = in_two_axes(block.filter.at(dims));
    if (!chain.has_room_at(dims) || !is_within_limits(source) || !std::ranges::all_of(conv.axes, suits))
      return std::nullopt;
    SizedBlock sized{block.problem, in_two_axes(source)};
    for (std::size_t nth = 0;
         hopper::DepthwiseAxis* axis : {&sized.problem.geometry.y, &sized.problem.geometry.x}) {
      axis->input = static_cast<int>(conv.axes[nth].input);
      axis->conv = to_device(conv.axes[nth++]);
    }
    sized.problem.images = static_cast<int>(conv.images);
    sized.problem.bytes = static_cast<double>(block.bytes.at(dims));
    return sized;
  }

  std::vector<DepthwiseTiling> tilings(const SizedBlock& sized) const {
    return depthwise_tilings(sized.problem, target);
  }
  std::optional<DepthwiseTiling> refit(const DepthwiseTiling& tiling, const SizedBlock& sized) const {
    return refit_tiling(tiling, sized.problem, target);
  }
  static bool fits_all(const DepthwiseTiling& /*tiling*/) { return true; }
  std::string source(const DepthwiseTiling& tiling) const { return kernel_source(block, tiling); }

  Launch bind(const SizedBlock& sized, const DepthwiseTiling& tiling, const std::string& code,
              const Bindings& bindings, Stream& stream) const {
    const DepthwiseGeometry& geometry = tiling.geometry;
    const LaunchShape shape{
        .grid = {static_cast<unsigned>(sized.problem.images * geometry.ranges() * geometry.parts), 1, 1},
        .threads = static_cast<unsigned>(geometry.warps() * hopper::kWarpThreads),
        .cluster = static_cast<unsigned>(geometry.cluster()),
        .shared_bytes = static_cast<std::size_t>(geometry.shared_bytes())};
    return bind_kernel(stream, code, shape, kernel_arguments(block, sized.source, geometry, bindings));
  }
};

}  // namespace

std::vector<Tactic> depthwise_tactics(const ir::Graph& region, const Chain& chain, const Target& target) {
  const std::optional<Block> block =
      chain.depthwise ? match_block(region, chain, *chain.depthwise) : std::nullopt;
  if (!block) return {};
  return offer_family(region, "depthwise", DepthwiseFamily{*block, chain, target, block->code.constants()},
                      3);
}

}  // namespace netrun::backend::cuda
