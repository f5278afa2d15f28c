#include "backend/cuda/hopper/norm.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "backend/cuda/hopper/fused_code.h"
#include "backend/cuda/hopper/occupancy.h"
#include "backend/cuda/providers.h"
#include "ir/passes/editing.h"

namespace netrun::backend::cuda {
namespace {

using hopper::kRunColumns;
using hopper::kWarpThreads;

/// What a lane can hold in registers, and what it can with a gain and a bias beside each.
constexpr std::int64_t most_own_runs = 16;
constexpr std::int64_t most_early_runs = 4;
constexpr std::int64_t most_early_warps = 8;
constexpr std::int64_t most_rows = std::int64_t{1} << 30;

/// The gain and the bias, applied to the norm's input, which stands for the normalized values.
BoundFormula affine_part(const ir::Graph& region, const ir::LayerNorm& norm) {
  BoundFormula tail = identity_formula(region, norm.input);
  const auto apply = [&](ir::Op op, std::optional<ir::ValueId> part) {
    if (!part) return;
    ir::Expr& body = tail.formula.body;
    const int operand = static_cast<int>(tail.operands.size());
    body = ir::binary(op, body, ir::read_at(operand, body->type, {tail.formula.indices.back()}));
    tail.operands.push_back(*part);
  };
  apply(ir::Op::multiply, norm.gain);
  apply(ir::Op::add, norm.bias);
  return tail;
}

/// A norm is written as a product whose one factor is the normalized input, to share the generated code.
struct Norm {
  Product product;
  float epsilon = 0;
};

std::optional<Norm> match_norm(const ir::Graph& region) {
  std::vector<const ir::Node*> work;
  for (const ir::Node& node : region.nodes) {
    if (node.as<ir::Constant>() == nullptr) work.push_back(&node);
  }
  if (work.empty() || work.size() > 2 || region.outputs.size() != 1 || !is_fusable_norm(region, *work.back()))
    return std::nullopt;
  const ir::LayerNorm norm = *ir::as_layer_norm(region, *work.back());
  BoundFormula source = identity_formula(region, norm.input);
  if (work.size() == 2) {
    const auto* formula = work[0]->as<ir::Formula>();
    if (formula == nullptr || work[0]->outputs[0] != norm.input) return std::nullopt;
    source = {*formula, work[0]->inputs};
  }
  const ir::Value& input = region.values[norm.input];
  const std::int64_t width = input.shape.back().value();
  return Norm{{.type = input.type,
               .rows = ir::volume(input.shape).value() / width,
               .columns = width,
               .column_axis = static_cast<int>(input.shape.size()) - 1,
               .prologue = source,
               .factors = {{.output = norm.input}},
               .tail = affine_part(region, norm),
               .output = norm.output},
              static_cast<float>(norm.epsilon)};
}

/// Few rows want to spread over all multiprocessors and wait for nothing twice; many want few registers.
struct Spread {
  int members = kWarpThreads;
  int threads = kWarpThreads;
  bool early = false;
};

double estimate_us(const Product& product, const Spread& spread, const Target& target) {
  const auto bytes = static_cast<double>(2 * product.rows * product.columns * size_of(product.type));
  return target.limits.launch_us + bytes / target.limits.bytes_per_us + (spread.early ? 0.2 : 0.5);
}

Tactic make_tactic(const Norm& norm, const FusedCode& fused, const Spread& spread, const Target& target) {
  const std::string source =
      fmt::format(R"(#include "kernels/hopper/layer_norm.cuh"
{}
extern "C" __global__ void __launch_bounds__({})
kernel(const __grid_constant__ Fused fused, u32 rows, f32 epsilon, bool backwards) {{
  hopper::layer_norm<{}, {}, {}>(fused, rows, epsilon, backwards);
}}
)",
                  fused.text, spread.threads, fused.runs, spread.members, spread.early);
  const auto rows = static_cast<unsigned>(norm.product.rows);
  const auto block_rows = static_cast<unsigned>(spread.threads / spread.members);
  const LaunchShape shape = with_even_places({.grid = {(rows + block_rows - 1) / block_rows, 1, 1},
                                              .threads = static_cast<unsigned>(spread.threads)},
                                             target);
  return {
      .provider = "netrun",
      .name = fmt::format("norm_team{}_t{}{}", spread.members, spread.threads, spread.early ? "_early" : ""),
      .estimated_us = estimate_us(norm.product, spread, target),
      .constants = fused.constants,
      .sources = {source},
      .bind = [source, shape, fused, rows, epsilon = norm.epsilon](const Bindings& bindings, Stream& stream) {
        const bool backwards = bindings.position % 2 == 1;
        return bind_kernel(stream, source, shape,
                           Arguments().add(fused.bind(bindings)).add(rows).add(epsilon).add(backwards));
      }};
}

}  // namespace

bool is_fusable_norm(const ir::Graph& graph, const ir::Node& call) {
  const std::optional<ir::LayerNorm> norm = ir::as_layer_norm(graph, call);
  if (!norm) return false;
  const ir::Shape& shape = graph.values[norm->input].shape;
  const std::int64_t size = ir::volume(shape).value();
  const std::int64_t width = shape.back().value();
  return shape.size() > 1 && size > 0 && size / width <= most_rows && width % kRunColumns == 0 &&
         width <= most_own_runs * kWarpThreads * kRunColumns;
}

std::vector<Tactic> offer_norm(const Step& step, const Target& target) {
  const std::optional<Norm> norm = match_norm(step.region);
  const std::optional<FusedCode> fused = norm ? generate_fused(step.region, norm->product) : std::nullopt;
  if (!fused) return {};
  const int members = static_cast<int>(std::min<unsigned>(std::bit_ceil(fused->runs), kWarpThreads));
  std::vector tactics{make_tactic(*norm, *fused, {members, 4 * kWarpThreads, false}, target)};
  const std::int64_t own_warps =
      ceil_div(norm->product.rows * members, std::int64_t{kWarpThreads} * target.multiprocessors);
  if (fused->runs <= most_early_runs * members && own_warps <= most_early_warps)
    tactics.push_back(
        make_tactic(*norm, *fused, {members, static_cast<int>(own_warps) * kWarpThreads, true}, target));
  return tactics;
}

}  // namespace netrun::backend::cuda
