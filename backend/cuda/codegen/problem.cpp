#include "backend/cuda/codegen/problem.h"

#include <algorithm>
#include <cstdlib>

#include "ir/passes/passes.h"
#include "ir/slices.h"

namespace netrun::backend::cuda {
namespace {

Source source_of(const ir::Graph& graph, ir::ValueId value) {
  Source source{graph.values[value]};
  if (const Tensor* tensor = constant_of(graph, value)) {
    source.constant = *tensor;
  } else {
    const auto port = std::ranges::find(graph.inputs, value, &ir::Port::value);
    source.port = static_cast<int>(port - graph.inputs.begin());
  }
  return source;
}

/// Fusion leaves no formula at all where the output only repeats an input or a constant.
ir::Formula copy_formula(const ir::Value& value) {
  const std::vector<ir::Symbol> indices = ir::make_indices(value.shape);
  const std::vector<ir::Extent> subscripts(indices.begin(), indices.end());
  return {indices, ir::read(0, value.type, subscripts)};
}

}  // namespace

std::optional<Problem> as_problem(const ir::Graph& region) {
  if (region.outputs.size() != 1) return std::nullopt;
  const auto is_work = [](const ir::Node& node) { return node.as<ir::Constant>() == nullptr; };
  ir::Graph graph = inline_calls(region);
  if (std::ranges::count_if(graph.nodes, is_work) > 1) graph = fuse_formulas(graph);
  if (std::ranges::count_if(graph.nodes, is_work) > 1) return std::nullopt;

  Problem problem{.output = region.values[region.outputs[0].value]};
  std::vector<ir::ValueId> operands{graph.outputs[0].value};
  if (const auto node = std::ranges::find_if(graph.nodes, is_work); node != graph.nodes.end()) {
    problem.formula = *node->as<ir::Formula>();
    operands = node->inputs;
  } else {
    problem.formula = copy_formula(problem.output);
  }
  for (const ir::ValueId value : operands) problem.sources.push_back(source_of(graph, value));
  return problem;
}

Problem substitute(const Problem& problem, ir::Substitution dimensions) {
  Problem result = problem;
  for (Source& source : result.sources) source.value.shape = substitute(source.value.shape, dimensions);
  result.output.shape = substitute(problem.output.shape, dimensions);
  result.formula.indices = ir::make_indices(result.output.shape);
  for (std::size_t axis = 0; axis < result.output.shape.size(); ++axis)
    dimensions.emplace(problem.formula.indices[axis], result.formula.indices[axis]);
  result.formula.body = substitute(problem.formula.body, dimensions);
  return result;
}

std::vector<StoredAxis> stored_axes(const ir::Value& value) {
  const ir::Layout layout = compact(value.layout);
  const std::vector<ir::Extent> strides = vector_strides(layout, value.shape);
  const int lanes = layout.vector_axis < 0 ? 1 : layout.lanes;
  const int rank = static_cast<int>(value.shape.size());
  std::vector<StoredAxis> axes;
  ir::Extent outer_stride = floor_div(storage_size(layout, value.shape), lanes);
  for (int level = 0; level < rank && outer_stride != 1; ++level) {
    const int axis = layout.order.empty() ? level : layout.order[level];
    if (outer_stride != strides[axis]) {
      axes.push_back({axis, floor_div(outer_stride, strides[axis]), axis == layout.vector_axis ? lanes : 1});
    }
    outer_stride = strides[axis];
  }
  if (!axes.empty() && axes.back().axis == layout.vector_axis) {
    axes.back() = {layout.vector_axis, axes.back().extent * lanes, 1};
  } else if (lanes > 1) {
    axes.push_back({layout.vector_axis, lanes, 1});
  }
  std::ranges::reverse(axes);
  return axes;
}

std::int64_t stored_bytes(const ir::Value& value) {
  return storage_size(compact(value.layout), value.shape).typical() *
         static_cast<std::int64_t>(size_of(value.type));
}

std::int64_t step_of(const Problem& problem, const ir::Expr& read, const ir::Symbol& index,
                     std::int64_t distance) {
  const ir::Value& value = problem.sources[read->operand].value;
  const auto offset_at = [&](std::int64_t position) {
    std::vector<ir::Extent> subscripts;
    for (const ir::Expr& argument : read->arguments) {
      const ir::Extent subscript = argument->op == ir::Op::integer ? argument->extent : 0;
      subscripts.emplace_back(subscript.substitute({{index, position}}).typical());
    }
    return element_offset(value.layout, value.shape, subscripts).typical();
  };
  return std::abs(offset_at(distance) - offset_at(0));
}

ir::Expr largest_read(const Problem& problem, const ir::Expr& expr) {
  ir::Expr largest;
  std::int64_t most = 0;
  for (const ir::Expr& read : reads_of(expr)) {
    const Source& source = problem.sources[read->operand];
    const std::int64_t bytes = source.constant ? 0 : stored_bytes(source.value);
    if (bytes > most) largest = read;
    most = std::max(most, bytes);
  }
  return largest;
}

}  // namespace netrun::backend::cuda
