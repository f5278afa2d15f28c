#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "backend/cuda/codegen/scalars.h"
#include "backend/cuda/primitives/family.h"
#include "backend/cuda/providers.h"
#include "backend/operands.h"
#include "backend/plan.h"

namespace netrun::backend::cuda {
namespace {

using Kind = ir::Primitive::Kind;

Family family_of(const ir::Graph& region, const ir::Node& node, const Target& target) {
  const ir::Primitive& primitive = *node.as<ir::Primitive>();
  const ir::Value& first = region.values[node.inputs[0]];
  switch (primitive.kind) {
    case Kind::sort:
      return sort_family(first.type, primitive.reverse, target);
    case Kind::scan:
      return scan_family(primitive, first.type, target);
    case Kind::scatter:
      return scatter_family(primitive, first, region.values[node.inputs[1]], target);
    case Kind::compaction:
      return compaction_family(target);
    case Kind::nms:
      return nms_family(node.inputs.size() > 3, target);
    case Kind::assertion:
      return assertion_family(target);
    case Kind::store:
      return store_family(first.type, target);
  }
  throw std::logic_error("a primitive has no kernels");
}

/// What it takes to make a tactic of a method, at any size.
struct Problem {
  Problem(const Step& step, const ir::Node& node, const Target& target)
      : family(family_of(step.region, node, target)), operands(step, node), too_large(diagnose(step, {})) {
    for (const ir::ValueId id : node.inputs) inputs.push_back(step.region.values[id].shape);
    for (const ir::ValueId id : node.outputs) outputs.push_back(step.region.values[id].shape);
    too_large.message = fmt::format("on a GPU, {} takes tensors of fewer than 2^31 elements",
                                    to_string(node.as<ir::Primitive>()->kind));
  }

  /// At the typical sizes without `dims`.
  std::vector<Method> methods(const ir::Dims* dims) const {
    const auto evaluate = [&](const std::vector<ir::Shape>& shapes) {
      std::vector<Extents> all;
      for (const ir::Shape& shape : shapes) {
        Extents& extents = all.emplace_back();
        for (const ir::Extent& extent : shape)
          extents.push_back(dims != nullptr ? extent.at(*dims) : extent.typical());
        if (ir::volume(ir::to_shape(extents)).value() > std::numeric_limits<std::int32_t>::max())
          throw Error(too_large);
      }
      return all;
    };
    return family.methods({evaluate(inputs), evaluate(outputs)});
  }

  Tactic tactic(const Method& method) const {
    const auto bind = [operands = operands, calls = method.calls](const Bindings& bindings,
                                                                  Stream& stream) -> Launch {
      std::vector<Launch> launches;
      for (const KernelCall& call : calls({operands.addresses(bindings),
                                           bindings.outputs,
                                           static_cast<std::byte*>(bindings.workspace),
                                           {bindings.fault, bindings.fault_code}})) {
        if (call.shape.grid[0] > 0)
          launches.push_back(bind_kernel(stream, call.source, call.shape, call.arguments));
      }
      return in_turn(std::move(launches));
    };
    return {.provider = "netrun",
            .name = method.name,
            .estimated_us = method.estimated_us,
            .workspace = method.workspace,
            .updated_input = operands.updatable_input(),
            .constants = operands.constants(),
            .sources = method.sources,
            .bind = bind};
  }

  Tactic best_tactic(const ir::Dims* dims) const {
    return tactic(std::ranges::min(methods(dims), {}, &Method::estimated_us));
  }

  Family family;
  Operands operands;
  Diagnostic too_large;
  std::vector<ir::Shape> inputs;
  std::vector<ir::Shape> outputs;
};

}  // namespace

std::vector<Tactic> offer_primitive(const Step& step, const ir::Node& node, const Target& target) {
  const auto problem = std::make_shared<const Problem>(step, node, target);
  std::vector<Tactic> tactics;
  if (!step.is_general()) {
    for (const Method& method : problem->methods(nullptr)) tactics.push_back(problem->tactic(method));
    return tactics;
  }
  Tactic& tactic = tactics.emplace_back(problem->best_tactic(nullptr));
  tactic.name = "by_size";
  tactic.sources = problem->family.sources;
  tactic.is_general = true;
  tactic.resize = [problem](const ir::Dims& dims) { return problem->best_tactic(&dims); };
  return tactics;
}

std::string kernel_source(std::string_view header, std::string_view function, std::string_view arguments,
                          unsigned most_threads) {
  return fmt::format(R"(#include "kernels/primitives/{}.cuh"
using namespace primitives;
extern "C" __global__ void __launch_bounds__({}) kernel(const __grid_constant__ {} arguments) {{
  allow_next_step();
  wait_for_previous_step();
  primitives::{}(arguments);
}}
)",
                     header, most_threads, arguments, function);
}

std::string join_arguments(Type type, ir::Op op) {
  const Type stored = type == Type::boolean ? Type::u8 : type;
  const std::string_view join = op == ir::Op::add        ? "Add"
                                : op == ir::Op::multiply ? "Multiply"
                                : op == ir::Op::minimum  ? "Minimum"
                                                         : "Maximum";
  return fmt::format("{}, {}, {}", to_string(stored), compute_name(stored), join);
}

primitives::Segments cut_rows(std::int64_t rows, std::int64_t length, std::int64_t tile, std::int64_t most,
                              const Target& target) {
  constexpr std::int64_t blocks_per_multiprocessor = 6;
  const std::int64_t wanted =
      ceil_div(blocks_per_multiprocessor * target.multiprocessors, std::max<std::int64_t>(rows, 1));
  const std::int64_t tiles = std::max<std::int64_t>(ceil_div(length, tile), 1);
  const std::int64_t each = ceil_div(tiles, std::min(wanted, most));
  return {static_cast<unsigned>(ceil_div(tiles, each)), static_cast<unsigned>(each * tile)};
}

double streaming_us(int kernels, double bytes, const Target& target) {
  return (kernels * (target.limits.launch_us + 1)) + (bytes / target.limits.bytes_per_us);
}

}  // namespace netrun::backend::cuda
