// Tactics on `kernels/hopper/projected_attention.cuh`.

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "backend/cuda/hopper/attention.h"
#include "backend/cuda/hopper/fused_code.h"
#include "backend/cuda/hopper/gemm_code.h"
#include "backend/cuda/hopper/placed_view.h"
#include "backend/cuda/hopper/source.h"
#include "backend/cuda/hopper/tactics.h"
#include "backend/cuda/hopper/weights.h"
#include "backend/cuda/occupancy.h"
#include "backend/operands.h"
#include "ir/analysis.h"

namespace netrun::backend::cuda {
namespace {

constexpr int parts = 3;
constexpr std::int64_t most_tokens = std::int64_t{2} * hopper::kSlabRows;
/// For the queries, the scores and the weights made from them.
constexpr int attention_registers = 150;

struct Projected {
  Product projection;
  FusedAttention attention;

  std::int64_t batch() const { return attention.queries.extents[0]; }
  std::int64_t heads() const { return attention.queries.extents[1]; }
  std::int64_t tokens() const { return attention.queries.extents[2]; }
  int size() const { return static_cast<int>(attention.queries.extents[3]); }
  std::int64_t head_stride() const { return attention.queries.strides[1]; }
  std::array<const StridedView*, parts> views() const {
    return {&attention.queries, &attention.keys, &attention.values};
  }
};

/// Whether the view has the projection's rows, and a few whole runs of its columns for each head.
bool selects_columns(const Projected& found, const StridedView& view) {
  const std::int64_t width = found.projection.columns;
  const std::array strides{found.tokens() * width, found.head_stride(), width};
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    if (view.extents[axis] > 1 && (view.repeats[axis] != 1 || view.strides[axis] != strides[axis]))
      return false;
  }
  return view.value == found.projection.output && view.extents == found.attention.queries.extents &&
         view.start + (found.heads() - 1) * found.head_stride() + found.size() <= width;
}

bool suits_kernel(const ir::Graph& region, const Projected& found) {
  const auto& [projection, attention] = found;
  const ir::Value& projected = region.values[projection.output];
  return !needs_gemm(projection) && projection.factors.size() == 1 && projection.factors[0].axes.empty() &&
         !projection.starts && can_load(region, projection.factors[0]) &&
         projection.rows == found.batch() * found.tokens() && projection.columns % hopper::kRunColumns == 0 &&
         ir::same_storage(projected.layout, {}, projected.shape) &&
         !ir::has_reduction(projection.tail.formula.body) && found.tokens() <= most_tokens &&
         (found.size() == 32 || found.size() == 64) && !attention.starts &&
         (!attention.mask ||
          (attention.mask->strides[2] == 0 && attention.mask->value != projection.output)) &&
         (!attention.tail || std::ranges::count(attention.tail->tail.operands, projection.output) == 0) &&
         std::ranges::all_of(found.views(),
                             [&](const StridedView* view) { return selects_columns(found, *view); });
}

/// Cuts the region after the matmul's tail.
std::optional<Projected> match_projected(const ir::Graph& region) {
  const auto matmul = std::ranges::find_if(
      region.nodes, [&](const ir::Node& node) { return as_factor(region, node).has_value(); });
  if (matmul == region.nodes.end() || region.outputs.size() != 1) return std::nullopt;
  const Factor factor = *as_factor(region, *matmul);
  const auto tail = std::find_if(matmul, region.nodes.end(), [&](const ir::Node& node) {
    return node.as<ir::Formula>() != nullptr && is_tail_of(region, node, factor);
  });
  const auto is_first = [&](const ir::Node& node) {
    return &node == &*matmul || (tail != region.nodes.end() && &node == &*tail) ||
           ir::as_row_moments(region, node);
  };
  const std::optional<Product> projection = match_product(part_of(region, is_first));
  if (!projection) return std::nullopt;
  ir::Graph rest = part_of(region, std::not_fn(is_first));
  rest.inputs.push_back({.value = projection->output});
  const auto is_at_hand = [&](const ir::Graph& part, const ir::Node& node) {
    const ir::Uses uses(part);
    return std::ranges::all_of(node.inputs, [&](ir::ValueId value) {
      return uses.producer(value) >= 0 || is_among(part.inputs, value);
    });
  };
  for (const ir::Graph& part : {part_of(region, is_first), rest}) {
    if (!std::ranges::all_of(part.nodes, std::bind_front(is_at_hand, std::cref(part)))) return std::nullopt;
  }
  const std::optional<FusedAttention> attention = rest.outputs.empty() ? std::nullopt : match_attention(rest);
  if (!attention || rest.outputs[0].value != region.outputs[0].value) return std::nullopt;
  const Projected found{*projection, *attention};
  return suits_kernel(region, found) ? std::optional(found) : std::nullopt;
}

/// With each head's queries, keys and values side by side.
Packing weights_by_head(const Projected& found) {
  Weights weights = found.projection.factors[0].weights;
  for (std::int64_t head = 0; head < found.heads(); ++head) {
    for (const StridedView* view : found.views()) {
      for (int column = 0; column < found.size(); ++column)
        weights.columns.push_back(view->start + head * found.head_stride() + column);
    }
  }
  Product gathered = found.projection;
  gathered.factors[0].weights = weights;
  gathered.columns = std::ssize(weights.columns);
  return weight_packing(gathered);
}

/// A tile's time grows by two short products, and by the softmax between them.
double attention_us(const Projected& found, const GemmTiling& tiling) {
  const auto keys = static_cast<double>(padded_columns(found.tokens()));
  const double clocks = 400 + tiling.shape.groups * keys * (3.5 + found.size() / 16.0);
  return static_cast<double>(ceil_div(tiling.row_tiles * tiling.column_tiles, tiling.workers)) * clocks /
         clocks_per_us;
}

/// What all tilings of one step share.
struct Code {
  Projected found;
  GemmProblem problem;
  FusedCode projection;
  std::optional<FusedCode> tail;
  std::vector<Packing> constants;
  Address input;
  PlacedView output;
  std::optional<PlacedView> mask;
};

std::string kernel_source(const Code& code, const GemmTiling& tiling) {
  const FusedAttention& attention = code.found.attention;
  const std::string columns = fmt::format(
      "static constexpr u32 kHeadStride = {}, kQueryStart = {}, kKeyStart = {}, kValueStart = {};",
      code.found.head_stride(), attention.queries.start, attention.keys.start, attention.values.start);
  return fmt::format(R"(#include "kernels/hopper/projected_attention.cuh"
#include "kernels/hopper/statistics.cuh"
{}{}{}extern "C" __global__ void __launch_bounds__({}, {})
kernel(const __grid_constant__ hopper::GemmArguments product,
       const __grid_constant__ hopper::ProjectedAttentionArguments arguments,
       const __grid_constant__ Projection projection{}) {{
  hopper::projected_attention<Config, {}>(product, arguments, projection{});
}}
)",
                     attention_config(attention, columns), code.projection.text,
                     code.tail ? code.tail->text : "", tiling.threads, tiling.blocks_per_multiprocessor,
                     code.tail ? ", const __grid_constant__ Tail tail" : "",
                     gemm_config(code.found.projection, code.problem, tiling), code.tail ? ", tail" : "");
}

/// The constants are the projection's, the tail's, perhaps a mask, and the weights.
Launch bind_projected(const Code& code, const GemmTiling& tiling, const Bindings& bindings, Stream& stream) {
  hopper::GemmArguments product = gemm_arguments(code.problem, tiling, bindings);
  product.sources[0] =
      make_source(code.found.projection.factors[0], code.input.in(bindings), tiling.box_rows());
  const hopper::ProjectedAttentionArguments own{
      .mask = code.mask ? code.mask->as_rows(bindings) : hopper::HeadRows{},
      .output = code.output.as_rows(bindings),
      .scale = static_cast<float>(code.found.attention.scale)};
  Arguments arguments;
  arguments.add(product).add(own).add(code.projection.bind(bindings));
  if (code.tail) arguments.add(code.tail->bind(bindings, code.projection.constants.size()));
  return bind_kernel(stream, kernel_source(code, tiling), launch_shape(tiling), arguments);
}

std::optional<Code> generate_code(const ir::Graph& region, const Projected& found) {
  const std::optional<FusedCode> projection =
      generate_tail(region, found.projection, hopper::kRunColumns, "Projection");
  if (!projection || projection->element_registers > 0) return std::nullopt;
  Code code{.found = found, .projection = *projection, .constants = projection->constants};
  if (found.attention.tail) {
    code.tail = generate_tail(region, *found.attention.tail, hopper::kRunColumns, "Tail");
    if (!code.tail) return std::nullopt;
    std::ranges::copy(code.tail->constants, std::back_inserter(code.constants));
  }
  code.input = input_address(region, found.projection.factors[0].input);
  code.output = place_view(region, found.attention.output, code.constants);
  if (found.attention.mask) code.mask = place_view(region, *found.attention.mask, code.constants);
  code.constants.push_back(weights_by_head(found));
  code.problem = describe_problem(found.projection, found.projection.factors, *projection);
  return code;
}

}  // namespace

std::vector<Tactic> projected_attention_tactics(const ir::Graph& region, const Target& target) {
  const std::optional<Projected> found = region.dimensions.empty() ? match_projected(region) : std::nullopt;
  std::optional<Code> generated = found ? generate_code(region, *found) : std::nullopt;
  if (!generated) return {};
  TileShape shape{.columns = parts * found->size(),
                  .groups = static_cast<int>(ceil_div(found->tokens(), hopper::kSlabRows))};
  GemmProblem& problem = generated->problem;
  problem.rows = found->batch() * shape.rows();
  problem.columns = found->heads() * shape.columns;
  problem.element_bytes = 2.0 / parts;
  problem.scratch_bytes = 2 * shape.rows() * hopper::kBlockBytes;
  problem.least_registers = attention_registers;
  const auto code = std::make_shared<const Code>(std::move(*generated));

  std::vector<Tactic> tactics;
  for (const Sharing sharing : {Sharing::none, Sharing::weights}) {
    shape.sharing = sharing;
    for (const GemmTiling& tiling : tilings_of_shape(code->problem, shape, target)) {
      tactics.push_back({.provider = "netrun",
                         .name = tiling.name() + "_attending",
                         .estimated_us = tiling.estimated_us + attention_us(*found, tiling),
                         .constants = code->constants,
                         .sources = {kernel_source(*code, tiling)},
                         .bind = [code, tiling](const Bindings& bindings, Stream& stream) {
                           return bind_projected(*code, tiling, bindings, stream);
                         }});
    }
  }
  return tactics;
}

}  // namespace netrun::backend::cuda
