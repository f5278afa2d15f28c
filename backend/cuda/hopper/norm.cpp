#include "backend/cuda/hopper/norm.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "backend/cuda/family.h"
#include "backend/cuda/hopper/fused_code.h"
#include "backend/cuda/hopper/live_row_count.h"
#include "backend/cuda/occupancy.h"
#include "backend/cuda/providers.h"
#include "backend/operands.h"
#include "ir/analysis.h"
#include "ir/packed_rows.h"
#include "ir/passes/editing.h"
#include "kernels/hopper/norm_arguments.cuh"

namespace netrun::backend::cuda {
namespace {

using hopper::kRunColumns;
using hopper::kWarpThreads;

/// What a lane can hold in registers, and what it can with a gain and a bias beside each.
constexpr std::int64_t most_own_runs = 16;
constexpr std::int64_t most_early_runs = 4;
constexpr std::int64_t most_early_warps = 8;

/// Open. Its reads of the norm's output stand for the values before the gain and the bias.
ir::Formula affine_part(const ir::Graph& region, const ir::LayerNorm& norm) {
  ir::Formula affine = ir::conversion_of(region, norm.output, region.values[norm.output].type);
  const auto apply = [&](ir::Op op, std::optional<ir::ValueId> part) {
    if (part)
      affine.body =
          ir::binary(op, affine.body, ir::read_at(*part, affine.body->type, {affine.indices.back()}));
  };
  apply(ir::Op::multiply, norm.gain);
  apply(ir::Op::add, norm.bias);
  return affine;
}

BoundFormula closed(const ir::Formula& formula) {
  ir::Node node;
  ir::close_formula(node, formula);
  return {*node.as<ir::Formula>(), node.inputs};
}

/// A norm is written as a product whose one factor is the normalized input, to share the generated code.
struct Norm {
  Product product;
  /// Computes a further result from the first, such as a quantized copy.
  std::optional<Product> second;
  std::optional<ir::ValueId> starts;
  float epsilon = 0;
};

Norm plain_norm(const ir::Graph& region, const ir::LayerNorm& norm) {
  const ir::Value& input = region.values[norm.input];
  const std::int64_t width = input.shape.back().value();
  return {.product = {.type = input.type,
                      .rows = ir::volume(input.shape).typical() / width,
                      .columns = width,
                      .column_axis = static_cast<int>(input.shape.size()) - 1,
                      .prologue = identity_formula(region, norm.input),
                      .factors = {{.output = norm.output}},
                      .tail = closed(affine_part(region, norm)),
                      .output = norm.output},
          .epsilon = static_cast<float>(norm.epsilon)};
}

bool add_tail(const ir::Graph& region, const ir::Node& node, const ir::LayerNorm& call, Norm& norm) {
  const ir::ValueId normalized = norm.product.output;
  const auto is_at_hand = [&](ir::ValueId id) { return id == normalized || is_in_memory(region, id); };
  if (!ir::reads_only_in_place(region, node, normalized) || !std::ranges::all_of(node.inputs, is_at_hand))
    return false;
  ir::Formula tail = ir::open_formula(node);
  if (ir::has_reduction(tail.body)) return false;
  Product& product = is_among(region.outputs, normalized) ? norm.second.emplace(norm.product) : norm.product;
  if (norm.second) {
    product.factors[0].output = normalized;
  } else {
    const ir::Expr affine =
        ir::element_at(affine_part(region, call), ir::Shape(tail.indices.begin(), tail.indices.end()));
    tail.body = ir::rewrite_reads(
        tail.body, [&](const ir::Expr& read) { return read->operand == normalized ? affine : read; });
  }
  product.tail = closed(tail);
  product.output = node.outputs[0];
  return true;
}

/// [formula], layer norm, [live rows], [formula]
std::optional<Norm> match_norm(const ir::Graph& region) {
  const std::vector<const ir::Node*> work = computed_nodes(region);
  auto next = work.begin();
  const ir::Node* prologue = next != work.end() && (*next)->as<ir::Formula>() != nullptr ? *next++ : nullptr;
  if (next == work.end() || !is_fusable_norm(region, **next)) return std::nullopt;
  const ir::LayerNorm call = *ir::as_layer_norm(region, **next++);
  Norm norm = plain_norm(region, call);
  if (prologue != nullptr) {
    if (prologue->outputs[0] != call.input) return std::nullopt;
    norm.product.prologue = {*prologue->as<ir::Formula>(), prologue->inputs};
  }
  if (const auto live = next == work.end() ? std::nullopt : ir::as_live_rows(**next)) {
    if (live->input != call.output || !is_among(region.inputs, live->starts)) return std::nullopt;
    norm.starts = live->starts;
    norm.product.output = live->output;
    ++next;
  }
  if (next != work.end() && add_tail(region, **next, call, norm)) ++next;
  const bool is_complete = next == work.end() && region.outputs.size() == (norm.second ? 2 : 1);
  return is_complete ? std::optional(norm) : std::nullopt;
}

/// What all tactics of one step share.
struct NormCode {
  FusedCode first;
  std::optional<FusedCode> second;
  std::optional<LiveRowCount> live_rows;
};

std::optional<NormCode> generate_norm(const ir::Graph& region, const Norm& norm) {
  const std::optional<FusedCode> first = generate_fused(region, norm.product);
  if (!first) return std::nullopt;
  NormCode code{*first};
  if (norm.starts) code.live_rows.emplace(region, *norm.starts);
  if (!norm.second) return code;
  code.second = generate_tail(region, *norm.second, kRunColumns, "Second");
  if (!code.second) return std::nullopt;
  for (Address& address : code.second->tensors) {
    if (address.kind == Address::Kind::constant) address.position += first->constants.size();
  }
  code.first.constants.insert(code.first.constants.end(), code.second->constants.begin(),
                              code.second->constants.end());
  return code;
}

/// Few rows want to spread over all multiprocessors and wait for nothing twice; many want few registers.
struct Spread {
  int members = kWarpThreads;
  int threads = kWarpThreads;
  bool early = false;
  double estimated_us = 0;

  std::string name() const {
    return fmt::format("norm_team{}_t{}{}", members, threads, early ? "_early" : "");
  }
};

/// A family, as in family.h, whose only size is its rows.
struct NormFamily {
  Norm norm;
  NormCode code;
  ir::Extent all_rows;
  Target target;
  std::vector<Packing> constants;

  std::optional<std::int64_t> at(const ir::Dims& dims) const {
    const std::int64_t rows = all_rows.at(dims);
    return rows <= most_rows ? std::optional(rows) : std::nullopt;
  }

  std::vector<Spread> tilings(std::int64_t rows) const {
    const int members = static_cast<int>(std::min<unsigned>(std::bit_ceil(code.first.runs), kWarpThreads));
    std::vector<Spread> spreads;
    for (const bool early : {true, false}) {
      if (const auto spread = refit({members, 4 * kWarpThreads, early}, rows)) spreads.push_back(*spread);
    }
    return spreads;
  }

  std::optional<Spread> refit(Spread spread, std::int64_t rows) const {
    if (spread.early) {
      const std::int64_t own_warps =
          ceil_div(rows * spread.members, std::int64_t{kWarpThreads} * target.multiprocessors);
      if (code.first.runs > most_early_runs * spread.members) return std::nullopt;
      spread.threads = static_cast<int>(std::min(own_warps, most_early_warps)) * kWarpThreads;
    }
    const auto bytes = static_cast<double>(2 * rows * norm.product.columns * size_of(norm.product.type));
    spread.estimated_us =
        target.limits.launch_us + bytes / target.limits.bytes_per_us + (spread.early ? 0.2 : 0.5);
    return spread;
  }
  static bool fits_all(const Spread& spread) { return !spread.early; }

  std::string source(const Spread& spread) const {
    return fmt::format(R"(#include "kernels/hopper/layer_norm.cuh"
{}{}
extern "C" __global__ void __launch_bounds__({})
kernel(hopper::NormArguments arguments, const __grid_constant__ Fused fused{}) {{
  hopper::layer_norm<{}, {}, {}>(arguments, fused{});
}}
)",
                       code.first.text, code.second ? code.second->text : "",
                       spread.early ? most_early_warps * kWarpThreads : spread.threads,
                       code.second ? ", const __grid_constant__ Second second" : "", code.first.runs,
                       spread.members, spread.early, code.second ? ", second" : "");
  }

  Launch bind(std::int64_t rows, const Spread& spread, const std::string& text, const Bindings& bindings,
              Stream& stream) const {
    const auto blocks = static_cast<unsigned>(ceil_div(rows, spread.threads / spread.members));
    const LaunchShape shape =
        with_even_places({.grid = {blocks, 1, 1}, .threads = static_cast<unsigned>(spread.threads)}, target);
    Arguments arguments;
    arguments.add(hopper::NormArguments{.live_rows = code.live_rows ? code.live_rows->in(bindings) : nullptr,
                                        .rows = static_cast<unsigned>(rows),
                                        .epsilon = norm.epsilon,
                                        .backwards = bindings.position % 2 == 1});
    arguments.add(code.first.bind(bindings));
    if (code.second) arguments.add(code.second->bind(bindings));
    return bind_kernel(stream, text, shape, std::move(arguments));
  }
};

}  // namespace

bool is_fusable_norm(const ir::Graph& graph, const ir::Node& call) {
  const std::optional<ir::LayerNorm> norm = ir::as_layer_norm(graph, call);
  if (!norm) return false;
  const ir::Shape& shape = graph.values[norm->input].shape;
  const std::int64_t size = ir::volume(shape).typical();
  const std::int64_t width = shape.back().value();
  return shape.size() > 1 && size > 0 && size / width <= most_rows && width % kRunColumns == 0 &&
         width <= most_own_runs * kWarpThreads * kRunColumns;
}

std::vector<Tactic> offer_norm(const Step& step, const Target& target) {
  const std::optional<Norm> norm = match_norm(step.region);
  const std::optional<NormCode> code = norm ? generate_norm(step.region, *norm) : std::nullopt;
  if (!code) return {};
  const ir::Extent rows =
      floor_div(ir::volume(step.region.values[norm->product.output].shape), norm->product.columns);
  return offer_family(step.region, "norm", NormFamily{*norm, *code, rows, target, code->first.constants});
}

}  // namespace netrun::backend::cuda
