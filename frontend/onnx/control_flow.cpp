#include "frontend/onnx/control_flow.h"

#include <netrun/error.h>

#include <algorithm>

#include "frontend/onnx/builder.h"
#include "frontend/onnx/shape_arithmetic.h"

namespace netrun::onnx {
namespace {

std::optional<std::int64_t> only_element(const std::optional<Tensor>& tensor) {
  if (!tensor) return std::nullopt;
  if (tensor->size() != 1) throw Error("a condition or a count needs exactly one element");
  return tensor->to(Type::i64).elements<std::int64_t>()[0];
}

struct Side {
  int region = 0;
  std::vector<Value> results;
};

/// A variable that can hold either side's result. The axes on which they differ are added to `open_axes`.
Value join(Builder& builder, const Value& a, const Value& b, std::map<std::size_t, ir::Interval>& open_axes) {
  if (a->kind == Definition::Kind::sequence || b->kind == Definition::Kind::sequence)
    Operation::refuse("a sequence that depends on a condition of the run");
  if (a.rank() != b.rank() || a.type() != b.type())
    Operation::refuse(
        "branches of different ranks or types; a narrower --dim NAME=MIN..MAX may settle which runs");
  for (std::size_t axis = 0; axis < a.shape().size(); ++axis) {
    if (a.shape()[axis] == b.shape()[axis]) continue;
    const ir::Interval first = a.shape()[axis].bounds();
    const ir::Interval second = b.shape()[axis].bounds();
    open_axes[axis] = {std::min(first.min, second.min), std::max(first.max, second.max)};
  }
  return builder.variable(a.type(), a.shape());
}

Code branch(Operation& op, const std::array<const Graph*, 2>& graphs, const BodyConverter& convert_body) {
  Builder& builder = op.builder();
  std::array<Side, 2> sides;
  for (std::size_t i = 0; i < sides.size(); ++i) {
    sides[i].region = builder.in_new_region([&] { sides[i].results = convert_body(*graphs[i], {}); });
    if (sides[i].results.size() != op.output_count()) throw Error("a branch has the wrong number of outputs");
  }
  std::vector<Value> targets;
  std::vector<std::map<std::size_t, ir::Interval>> open_axes(op.output_count());
  for (std::size_t i = 0; i < op.output_count(); ++i)
    targets.push_back(join(builder, sides[0].results[i], sides[1].results[i], open_axes[i]));

  // What a side requires of the dimensions holds even if it does not run, unless they decide that.
  Control control{.condition = condition_on_extents(op.input(0)).value_or(op.input(0))};
  for (const Side& side : sides) {
    Control::Body& body = control.bodies.emplace_back(side.region);
    for (std::size_t i = 0; i < targets.size(); ++i)
      body.results.push_back({{targets[i]}, {side.results[i]}});
  }
  builder.add_control(std::move(control));
  for (std::size_t i = 0; i < targets.size(); ++i) builder.rename_axes(targets[i], open_axes[i]);
  return targets;
}

Code convert_if(Operation& op, const BodyConverter& convert_body) {
  const std::array graphs{&op.graph("then_branch"), &op.graph("else_branch")};
  const auto take = [&](std::int64_t truth) -> Code { return convert_body(*graphs[truth != 0 ? 0 : 1], {}); };
  if (const std::optional<std::int64_t> truth = known_scalar(op.input(0))) return take(*truth);
  try {
    return branch(op, graphs, convert_body);
  } catch (const Refusal&) {
    const std::optional<std::int64_t> truth = given_scalar(op, op.input(0));
    if (!truth) throw;
    return take(*truth);
  }
}

}  // namespace

bool is_control_flow(const Node& node) {
  return node.domain.empty() && (node.type == "If" || node.type == "Loop" || node.type == "Scan");
}

Code convert_control_flow(Operation& op, const BodyConverter& convert_body) {
  return (op.type() == "If"     ? convert_if
          : op.type() == "Loop" ? convert_loop
                                : convert_scan)(op, convert_body);
}

std::optional<std::int64_t> known_scalar(const Value& value) { return only_element(value->constant); }

std::optional<std::int64_t> given_scalar(Operation& op, const Value& value) {
  return only_element(compute(value, op.builder().read_input));
}

}  // namespace netrun::onnx
