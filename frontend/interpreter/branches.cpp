#include <algorithm>

#include "frontend/interpreter/control_flow.h"
#include "frontend/operations/operators.h"
#include "frontend/operations/scalars.h"
#include "ir/analysis.h"
#include "ir/control.h"

namespace netrun::frontend {
namespace {

bool returns(const syntax::Block& block) {
  bool found = false;
  visit_statements(block, [&](const syntax::Statement& statement) {
    found |= std::holds_alternative<syntax::Return>(statement.form);
  });
  return found;
}

/// `tensor` in the corner of one of shape `room`, with zeros around it.
TensorValue padded(Recorder& recorder, const TensorValue& tensor, const ir::Shape& room) {
  if (tensor.shape == room) return tensor;
  const std::vector<ir::Symbol> indices = ir::make_indices(room);
  std::vector<Scalar> subscripts;
  ir::Expr inside = ir::literal(1, Type::boolean);
  for (std::size_t axis = 0; axis < room.size(); ++axis) {
    subscripts.push_back({ir::integer(indices[axis])});
    inside = ir::binary(ir::Op::bit_and, inside,
                        ir::binary(ir::Op::less, subscripts.back().expr, ir::integer(tensor.shape[axis])));
  }
  const Scalar element{
      ir::select(inside, recorder.read(tensor, subscripts).expr, ir::literal(0, tensor.type))};
  return recorder.stored_as(recorder.define(indices, element), tensor.type);
}

}  // namespace

void visit_statements(std::span<const syntax::Statement> block,
                      const std::function<void(const syntax::Statement&)>& visitor) {
  for (const syntax::Statement& statement : block) {
    visitor(statement);
    if (const auto* choice = std::get_if<syntax::If>(&statement.form)) {
      visit_statements(choice->then, visitor);
      visit_statements(choice->otherwise, visitor);
    }
    if (const auto* each = std::get_if<syntax::For>(&statement.form)) visit_statements(each->body, visitor);
    if (const auto* repeat = std::get_if<syntax::While>(&statement.form))
      visit_statements(repeat->body, visitor);
  }
}

BranchRecorder::BranchRecorder(Interpreter& interpreter, const Value& condition)
    : interpreter_(interpreter),
      recorder_(interpreter.recorder_),
      condition_(run_time_truth(recorder_, condition)) {}

Value BranchRecorder::choose(const std::function<Value()>& if_true,
                             const std::function<Value()>& if_false) && {
  Pair values;
  recorder_.record(sides_[0].body, [&] { values[0] = if_true(); });
  recorder_.record(sides_[1].body, [&] { values[1] = if_false(); });
  if (values[0].is<Poison>() || values[1].is<Poison>()) return Poison{};
  // A choice between single elements is quicker than a branch, unless the side not taken could do harm.
  const auto is_harmless = [](const Side& side) {
    return side.body.checks.empty() && std::ranges::all_of(side.body.nodes, [](const ir::Node& node) {
             const auto* formula = node.as<ir::Formula>();
             return formula != nullptr && formula->indices.empty() &&
                    !ir::has_op(formula->body, ir::Op::checked_index);
           });
  };
  if (is_single(values[0]) && is_single(values[1]) &&
      (recorder_.in_formula || std::ranges::all_of(sides_, is_harmless))) {
    for (const Side& side : sides_) recorder_.splice(side.body);
    for (Value& value : values) {
      if (value.is<TensorValue>()) value = recorder_.as_element(value, {});
    }
    return frontend::choose(recorder_, condition_, values[0], values[1]);
  }
  const Result result = join_or_fail("the result", values);
  return result(add_branch());
}

bool BranchRecorder::run(const syntax::If& form, std::span<const syntax::Statement> rest) && {
  using Flow = Interpreter::Flow;
  Frame& frame = *interpreter_.frame_;
  const bool takes_rest = returns(form.then) || returns(form.otherwise);
  interpreter_.localize(form.then);
  interpreter_.localize(form.otherwise);
  const Names before = *frame.variables;
  std::array<Names, 2> after;
  Pair returned;
  for (std::size_t side = 0; side < 2; ++side) {
    const Override inside(frame.in_control_flow, true);
    recorder_.record(sides_[side].body, [&] {
      Flow flow = interpreter_.execute(side == 0 ? form.then : form.otherwise);
      if (takes_rest && flow == Flow::next) flow = interpreter_.execute(rest);
      if (takes_rest && flow == Flow::next) fail(message::partial_return);
    });
    after[side] = std::exchange(*frame.variables, before);
    returned[side] = frame.result;
  }
  if (takes_rest) {
    const Result result = join_or_fail("the result", returned);
    frame.result = result(add_branch());
    return true;
  }

  for (std::size_t side = 0; side < 2; ++side) {
    for (const auto& [name, value] : after[side]) {
      if (!after[1 - side].contains(name))
        frame.lapsed[name] = "only one side of an 'if' that the run decides binds it";
    }
  }
  std::map<std::string, Result> results;
  for (const auto& [name, value] : after[0]) {
    // A name that is new, and that the sides do not agree on, was only of use inside them.
    if (!after[1].contains(name)) continue;
    const Pair values{value, after[1].at(name)};
    if (before.contains(name)) {
      results.emplace(name, join_or_fail(fmt::format("'{}'", name), values));
    } else if (auto result = join(values)) {
      results.emplace(name, std::move(*result));
    } else {
      frame.lapsed[name] =
          fmt::format("an 'if' that the run decides makes it {} on one side and {} on the other",
                      describe(values[0]), describe(values[1]));
    }
  }
  const std::vector<TensorValue> outputs = add_branch();
  for (const auto& [name, result] : results) (*frame.variables)[name] = result(outputs);
  return false;
}

BranchRecorder::Result BranchRecorder::join_or_fail(const std::string& what, const Pair& values) {
  std::optional<Result> result = join(values);
  if (!result) fail(message::branch_values, what, describe(values[0]), describe(values[1]));
  return std::move(*result);
}

std::optional<BranchRecorder::Result> BranchRecorder::join(const Pair& values) {
  const auto fixed = [](const Value& value) {
    return [value](const std::vector<TensorValue>&) { return value; };
  };
  const auto& [a, b] = values;
  if (a.is<Poison>() || b.is<Poison>()) return fixed(Poison{});
  if (is_same_value(a, b)) return fixed(a);
  if (a.is<List>() && b.is<List>()) return join_lists(a.as<List>()->items(), b.as<List>()->items());
  if (!is_numeric(a) || !is_numeric(b) || extents_of(a).size() != extents_of(b).size()) return std::nullopt;
  if (is_idle() && is_element(a) && is_element(b))
    return fixed(frontend::choose(recorder_, condition_, a, b));

  const Typing first = typing_of(a);
  const Typing second = typing_of(b);
  const bool are_firm = first.origin == Origin::tensor && second.origin == Origin::tensor;
  if (are_firm && first.type != second.type && !(is_float(first.type) && is_float(second.type)))
    return std::nullopt;
  return join_tensors(values);
}

std::optional<BranchRecorder::Result> BranchRecorder::join_lists(const Values& a, const Values& b) {
  if (a.size() != b.size()) return std::nullopt;
  std::vector<Result> parts;
  for (std::size_t i = 0; i < a.size(); ++i) {
    std::optional<Result> part = join({a[i], b[i]});
    if (!part) return std::nullopt;
    parts.push_back(std::move(*part));
  }
  return [parts](const std::vector<TensorValue>& outputs) -> Value {
    Values items;
    for (const Result& part : parts) items.push_back(part(outputs));
    return any_poison(items) ? Value(Poison{}) : List(std::move(items));
  };
}

/// Where the extents differ, both sides pad to a common bound and give their extent too, to be cut back to.
BranchRecorder::Result BranchRecorder::join_tensors(const Pair& values) {
  const Typing typing = common_typing(recorder_, {values[0], values[1]});
  const Type type = typing.origin == Origin::weight ? recorder_.default_float() : typing.type;
  const std::array shapes{extents_of(values[0]), extents_of(values[1])};
  ir::Shape room = shapes[0];
  std::map<std::size_t, std::size_t> extent_outputs;
  for (std::size_t axis = 0; axis < room.size(); ++axis) {
    if (shapes[0][axis] == shapes[1][axis]) continue;
    const auto bound = [&](std::size_t side) {
      return ir::upper_bound(shapes[side][axis], ir::measured_symbols({.nodes = sides_[side].body.nodes}));
    };
    room[axis] = ir::maximum(bound(0), bound(1));
    extent_outputs[axis] = add_output(
        {.type = Type::i64}, [&](std::size_t side) { return recorder_.as_tensor(shapes[side][axis], {}); });
  }
  const std::size_t position = add_output({type, room}, [&](std::size_t side) {
    const Value& value = values[side];
    check_fits(value, type);
    const TensorValue tensor = recorder_.as_tensor(is_element(value) ? convert(value, type) : value, {});
    return padded(recorder_, recorder_.stored_as(tensor, type), room);
  });
  return [=, this](const std::vector<TensorValue>& outputs) -> Value {
    if (extent_outputs.empty()) return outputs[position];
    std::vector<Subscript> cuts(room.size(), {Subscript::Kind::slice});
    for (const auto& [axis, output] : extent_outputs) cuts[axis].stop = outputs[output];
    return subscript(recorder_, outputs[position], cuts);
  };
}

std::size_t BranchRecorder::add_output(const ir::Value& output,
                                       const std::function<TensorValue(std::size_t)>& make) {
  for (std::size_t side = 0; side < 2; ++side)
    recorder_.record(sides_[side].body, [&] { sides_[side].outputs.push_back(make(side).id); });
  outputs_.push_back(output);
  return outputs_.size() - 1;
}

bool BranchRecorder::is_idle() const {
  return std::ranges::all_of(
      sides_, [](const Side& side) { return side.body.nodes.empty() && side.body.checks.empty(); });
}

std::vector<TensorValue> BranchRecorder::add_branch() {
  if (is_idle() && outputs_.empty()) return {};
  if (recorder_.in_formula) fail(message::branch_in_formula);
  // Every node has an output, even one that only checks.
  if (outputs_.empty())
    add_output({.type = Type::boolean}, [&](std::size_t side) { return recorder_.as_tensor(side == 0, {}); });

  ir::Branch branch{.condition = condition_.expr};
  std::vector<ir::ValueId> inputs;
  if (has_reads(condition_.expr)) {
    inputs = {recorder_.define({}, condition_).id};
    branch.condition = ir::read(0, Type::boolean, {});
  }
  // Both take all that either reads.
  recorder_.close(sides_[1].body, inputs, sides_[1].outputs);
  branch.then = std::make_shared<const ir::Graph>(recorder_.close(sides_[0].body, inputs, sides_[0].outputs));
  branch.otherwise =
      std::make_shared<const ir::Graph>(recorder_.close(sides_[1].body, inputs, sides_[1].outputs));
  return recorder_.add_operation({.operation = std::move(branch), .inputs = std::move(inputs)}, outputs_);
}

}  // namespace netrun::frontend
