#include <algorithm>

#include "frontend/interpreter/control_flow.h"
#include "frontend/operations/builtins.h"
#include "frontend/operations/operators.h"
#include "frontend/operations/scalars.h"
#include "ir/control.h"

namespace netrun::frontend {
namespace {

using syntax::Expression;
using Kind = Expression::Kind;

void add_names(const Expression& expression, std::multiset<std::string>& names) {
  if (expression.kind == Kind::name) names.insert(expression.text);
  for (const Expression& child : expression.children) add_names(child, names);
}

/// What the statements of a block do with names.
struct Usage {
  std::multiset<std::string> bound;
  std::multiset<std::string> read;
  /// As in `name += [item]`.
  std::multiset<std::string> extended;

  explicit Usage(const syntax::Block& block) {
    visit_statements(block, [&](const syntax::Statement& statement) {
      std::visit([&](const auto& form) { note(form); }, statement.form);
    });
  }

  void note(const syntax::Assignment& form) {
    add_names(form.targets, bound);
    add_names(form.value, read);
    const Expression& value = form.value;
    if (form.targets.kind == Kind::name && value.kind == Kind::binary && value.text == "+" &&
        value.children[0].kind == Kind::name && value.children[0].text == form.targets.text)
      extended.insert(form.targets.text);
  }

  void note(const syntax::Formula& form) {
    bound.insert(form.name.text);
    add_names(form.body, read);
    for (const Expression& index : form.indices) add_names(index, read);
  }

  void note(const syntax::For& form) {
    add_names(form.list, read);
    if (form.condition) add_names(*form.condition, read);
  }

  void note(const auto& form) {
    if constexpr (requires { form.condition; }) add_names(form.condition, read);
  }
};

bool is_tensor(const Value& value) { return value.is<TensorValue>(); }

}  // namespace

std::multiset<std::string> names_bound_in(const syntax::Block& block) { return Usage(block).bound; }

LoopRecorder::LoopRecorder(Interpreter& interpreter, const syntax::Block& block, const Expression* condition)
    : interpreter_(interpreter), recorder_(interpreter.recorder_), block_(block), condition_(condition) {}

std::optional<Value> LoopRecorder::take_source(const syntax::For& form) {
  targets_ = &form.targets;
  const Expression& list = form.list;
  const bool names_callee = list.kind == Kind::call && list.children[0].kind == Kind::name;
  const Value* callee = names_callee ? interpreter_.find(list.children[0].text, true) : nullptr;
  const Builtin* builtin =
      callee != nullptr && callee->is<const Builtin*>() ? *callee->as<const Builtin*>() : nullptr;
  const bool by_position = std::ranges::count(list.children, Kind::keyword, &Expression::kind) == 0;

  Value source = Poison{};
  if (builtin != nullptr && by_position && (builtin->name == "range" || builtin->name == "zip")) {
    Values arguments;
    for (const Expression& argument : std::span(list.children).subspan(1))
      interpreter_.append(argument, arguments);
    if (any_poison(arguments)) return source;
    const bool is_fixed = condition_ == nullptr && std::ranges::all_of(arguments, [](const Value& value) {
                            return !is_numeric(value) || number_of(value);
                          });
    if (!is_fixed && builtin->name == "range" && !arguments.empty() && arguments.size() <= 3) {
      take_range(arguments);
    } else if (builtin->name == "zip" && std::ranges::any_of(arguments, is_tensor)) {
      take_rows(arguments, true);
    } else {
      interpreter_.attempt(list.at, [&] { source = interpreter_.call_builtin(*builtin, {arguments}); });
    }
  } else if (source = interpreter_.evaluate(list); is_tensor(source)) {
    take_rows({source}, false);
  }
  if (item_) return std::nullopt;
  if (condition_ != nullptr && !source.is<Poison>())
    fail_kind("what 'for' with 'while' runs over", "a range or a tensor", source);
  return source;
}

void LoopRecorder::take_range(const Values& arguments) {
  const auto bound = [](const Value& value) {
    return is_count_from_data(value) ? value : as_extent(value, "each argument of range");
  };
  const Value start = arguments.size() > 1 ? bound(arguments[0]) : ir::Extent(0);
  const Value stop = bound(arguments[arguments.size() > 1 ? 1 : 0]);
  const ir::Extent step = arguments.size() > 2 ? as_integer(arguments[2], "the step of range") : 1;
  if (step == 0) fail(message::zero_step);
  if (start.is<ir::Extent>() && stop.is<ir::Extent>()) {
    const ir::Extent span = *stop.as<ir::Extent>() - *start.as<ir::Extent>();
    count_ = ir::maximum(0, step.value() > 0 ? ir::ceil_div(span, step) : ir::ceil_div(-span, -step));
  } else {
    const auto wide = [&](const Value& value) { return convert(recorder_.as_element(value, {}), Type::i64); };
    const Value behind = binary_operator(recorder_, "-", wide(start), wide(stop));
    count_from_data_ = unary_operator(recorder_, "-", binary_operator(recorder_, "//", behind, step));
  }
  item_ = [=, this](const Value& round) {
    const Value offset = step == 1 ? round : binary_operator(recorder_, "*", round, step);
    return number_of(start) == 0 ? offset : binary_operator(recorder_, "+", offset, start);
  };
}

void LoopRecorder::take_rows(const Values& tensors, bool as_list) {
  for (const Value& value : tensors) {
    if (!is_tensor(value) || value.as<TensorValue>()->shape.empty())
      fail_kind("what 'for' runs over",
                as_list ? "only tensors with rows, or only lists" : "a list, or a tensor with rows", value);
    const ir::Extent& rows = value.as<TensorValue>()->shape[0];
    count_ = ir::minimum(count_.value_or(rows), rows);
  }
  item_ = [=, this](const Value& round) {
    Values rows;
    for (const Value& tensor : tensors)
      rows.push_back(subscript(recorder_, tensor, {{Subscript::Kind::value, round}}));
    return as_list ? List(std::move(rows)) : rows[0];
  };
}

void LoopRecorder::run() && {
  if (recorder_.in_formula) fail(message::branch_in_formula);
  Names& variables = *interpreter_.frame_->variables;
  interpreter_.localize(block_);
  before_ = variables;
  starts_ = condition_at(ir::Extent(0));
  find_state();
  do {
    body_ = {};
    recorder_.record(body_, [&] { record_round(); });
    for (const auto& [name, value] : variables) {
      if (!before_.contains(name))
        interpreter_.frame_->lapsed[name] =
            "a loop that the run decides binds it; give it a value before the loop";
    }
    variables = before_;
  } while (!is_poisoned_ && retype_numbers());
  if (is_poisoned_) {
    interpreter_.skip(block_);
  } else {
    add_loop();
  }
}

/// Nothing if the loop is sure to go on.
std::optional<TensorValue> LoopRecorder::condition_at(const Value& round) {
  Value result = true;
  if (count_from_data_) result = binary_operator(recorder_, "<", round, *count_from_data_);
  if (condition_ != nullptr) {
    const Value stated = interpreter_.evaluate(*condition_);
    is_poisoned_ |= stated.is<Poison>() || !interpreter_.attempt(condition_->at, [&] {
      const std::optional<bool> truth = truth_of(stated);
      result = logical_operator(recorder_, "and", result,
                                truth ? Value(*truth) : run_time_truth(recorder_, stated));
    });
  }
  if (truth_of(result) == true && count_) return std::nullopt;
  return recorder_.as_tensor(result, {});
}

void LoopRecorder::find_state() {
  const Usage usage(block_);
  std::multiset<std::string> targets;
  if (targets_ != nullptr) add_names(*targets_, targets);
  std::multiset<std::string> tested;
  if (condition_ != nullptr) add_names(*condition_, tested);
  for (const auto& [name, value] : before_) {
    if (!usage.bound.contains(name) || targets.contains(name)) continue;
    if (!value.is<List>() || !value.as<List>()->items().empty()) {
      rebound_.push_back(name);
      carry(name, value);
      continue;
    }
    const std::size_t appends = usage.extended.count(name);
    if (usage.read.count(name) != appends || usage.bound.count(name) != appends || tested.contains(name))
      fail(message::stack_usage, name);
    stacks_.push_back({name});
  }
}

void LoopRecorder::carry(const std::string& name, const Value& value) {
  is_poisoned_ |= value.is<Poison>();
  if (const auto* list = value.as<List>()) {
    for (const Value& item : list->items()) carry(name, item);
  } else if (is_numeric(value)) {
    carried_.push_back({name, recorder_.stored(recorder_.as_tensor(value, {}))});
    // A number takes the type of what it meets in the first round.
    if (typing_of(value).origin == Origin::number) carried_.back().number = value;
  }
}

/// `value` with the first of `tensors`, which are then dropped, in place of its numbers and tensors.
Value LoopRecorder::with_carried(const Value& value, std::span<const TensorValue>& tensors) const {
  if (is_numeric(value)) return std::exchange(tensors, tensors.subspan(1)).front();
  if (!value.is<List>()) return value;
  Values items;
  for (const Value& item : value.as<List>()->items()) items.push_back(with_carried(item, tensors));
  return List(std::move(items));
}

void LoopRecorder::bind_state(std::span<const TensorValue> tensors) {
  for (const std::string& name : rebound_)
    (*interpreter_.frame_->variables)[name] = with_carried(before_.at(name), tensors);
}

void LoopRecorder::record_round() {
  Frame& frame = *interpreter_.frame_;
  std::vector<TensorValue> parameters;
  for (Carried& carried : carried_) {
    carried.parameter = recorder_.add_parameter(carried.first.type, carried.first.shape);
    if (carried.number) carried.parameter.origin = Origin::number;
    parameters.push_back(carried.parameter);
  }
  bind_state(parameters);
  round_ = recorder_.add_parameter(Type::i64, {});
  round_.origin = Origin::number;
  {
    const Override inside(frame.in_control_flow, true);
    TemporaryNames names(*frame.variables);
    if (targets_ != nullptr)
      interpreter_.unpack(*targets_, item_(round_), std::bind_front(&TemporaryNames::bind, &names));
    if (interpreter_.execute(block_) == Interpreter::Flow::leave) fail(message::return_in_loop);
  }
  std::size_t position = 0;
  for (const std::string& name : rebound_)
    take_next(name, before_.at(name), frame.variables->at(name), position);
  for (Stack& stack : stacks_) take_row(stack);
  rounds_done_ = recorder_.as_tensor(binary_operator(recorder_, "+", round_, ir::Extent(1)), {});
  goes_on_ = condition_at(rounds_done_);
  if (starts_ && !goes_on_) goes_on_ = recorder_.as_tensor(true, {});
}

void LoopRecorder::take_next(const std::string& name, const Value& before, const Value& after,
                             std::size_t& position) {
  if (before.is<Poison>() || after.is<Poison>()) is_poisoned_ = true;
  if (is_poisoned_) return;
  if (is_numeric(before) && is_numeric(after)) return take_next(carried_[position++], after);
  const auto* old_items = before.as<List>();
  const auto* new_items = after.as<List>();
  if (old_items != nullptr && new_items != nullptr &&
      old_items->items().size() == new_items->items().size()) {
    for (std::size_t i = 0; i < old_items->items().size(); ++i)
      take_next(name, old_items->items()[i], new_items->items()[i], position);
  } else if (!is_same_value(before, after)) {
    fail(failure(message::carried_value, name, describe(before), describe(after)),
         old_items != nullptr ? "only a list that starts empty can gather an item from each round" : "");
  }
}

void LoopRecorder::take_next(Carried& carried, const Value& after) {
  const auto problem = [&] {
    return failure(message::carried_value, carried.name, describe(carried.first), describe(after));
  };
  const ir::Shape shape = extents_of(after);
  if (shape.size() != carried.first.shape.size()) throw problem();
  const Typing typing = typing_of(after);
  const Type type = carried.first.type;
  if (carried.number && typing.type != type &&
      (is_float(typing.type) || (!is_float(type) && is_tensor(after) && is_integer(typing.type)))) {
    carried.retype = typing.type;
    return;
  }
  const bool adapts = is_float(typing.type) ? is_float(type) : typing.origin == Origin::number;
  if (typing.type != type && !adapts) throw problem();

  check_fits(after, type);
  TensorValue next =
      recorder_.stored_as(recorder_.as_tensor(is_element(after) ? convert(after, type) : after, {}), type);
  if (shape != carried.first.shape) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      recorder_.require_equal(shape[axis], carried.first.shape[axis], problem);
    const std::vector<ir::Symbol> indices = ir::make_indices(carried.first.shape);
    next = recorder_.stored_as(recorder_.define(indices, recorder_.read_broadcast(next, indices)), type);
  }
  carried.next = next.id;
}

bool LoopRecorder::retype_numbers() {
  bool any = false;
  for (Carried& carried : carried_) {
    if (!carried.number || !carried.retype) continue;
    check_fits(*carried.number, *carried.retype);
    carried.first = recorder_.as_tensor(
        cast(is_tensor(*carried.number) ? recorder_.as_element(*carried.number, {}) : *carried.number,
             *carried.retype),
        {});
    carried.number.reset();
    any = true;
  }
  return any;
}

void LoopRecorder::take_row(Stack& stack) {
  const Value& list = interpreter_.frame_->variables->at(stack.name);
  is_poisoned_ |= list.is<Poison>();
  if (is_poisoned_ || is_same_value(list, List({}))) return;
  if (!list.is<List>() || list.as<List>()->items().size() != 1 || !is_numeric(list.as<List>()->items()[0]))
    fail(message::stack_usage, stack.name);
  if (!count_) {
    fail(failure(message::unbounded_stack, stack.name),
         "write 'for i in range(most) while condition', or 'range(extent(count, most))'");
  }
  stack.row = recorder_.stored(recorder_.as_tensor(list.as<List>()->items()[0], {}));
}

void LoopRecorder::add_loop() {
  ir::Node node;
  std::vector<ir::ValueId> parameters;
  std::vector<ir::ValueId> results;
  std::vector<ir::Value> outputs;
  const auto add_carried = [&](const TensorValue& first, ir::ValueId parameter, ir::ValueId next) {
    node.inputs.push_back(first.id);
    parameters.push_back(parameter);
    results.push_back(next);
    outputs.push_back({first.type, first.shape});
  };
  const auto add_hidden = [&](const TensorValue& first, const TensorValue& next) {
    add_carried(first, recorder_.add_parameter(first.type, {}).id, next.id);
  };
  std::erase_if(stacks_, [](const Stack& stack) { return !stack.row; });
  const bool is_conditional = goes_on_.has_value();
  if (is_conditional) add_hidden(starts_ ? *starts_ : recorder_.as_tensor(true, {}), *goes_on_);
  // Stacks are cut back to the rounds that ran. And every node has an output, even one that only checks.
  if (is_conditional ? !stacks_.empty() : carried_.empty() && stacks_.empty())
    add_hidden(recorder_.as_tensor(ir::Extent(0), {}), rounds_done_);
  const std::size_t hidden = outputs.size();
  for (const Carried& carried : carried_) add_carried(carried.first, carried.parameter.id, carried.next);
  const std::size_t carried = outputs.size();

  const std::set<ir::Symbol> measured = ir::measured_symbols({.nodes = body_.nodes});
  for (const Stack& stack : stacks_) {
    if (ir::uses_any(stack.row->shape, measured))
      fail(message::ragged_stack, stack.name, describe(*stack.row));
    ir::Shape shape = stack.row->shape;
    shape.insert(shape.begin(), *count_);
    results.push_back(stack.row->id);
    outputs.push_back({stack.row->type, shape});
  }

  parameters.push_back(round_.id);
  ir::Graph body = recorder_.close(body_, parameters, results);
  std::rotate(body.inputs.begin() + carried, body.inputs.begin() + carried + 1, body.inputs.end());
  node.inputs.insert(node.inputs.end(), parameters.begin() + carried + 1, parameters.end());
  node.operation = ir::Loop{.body = std::make_shared<const ir::Graph>(std::move(body)),
                            .carried = static_cast<int>(carried),
                            .count = count_,
                            .is_conditional = is_conditional};
  const std::vector<TensorValue> tensors = recorder_.add_operation(std::move(node), outputs);

  bind_state(std::span(tensors).subspan(hidden));
  for (std::size_t i = 0; i < stacks_.size(); ++i) {
    const TensorValue& rows = tensors[carried + i];
    (*interpreter_.frame_->variables)[stacks_[i].name] =
        is_conditional ? subscript(recorder_, rows, {{.kind = Subscript::Kind::slice, .stop = tensors[1]}})
                       : rows;
  }
}

}  // namespace netrun::frontend
