#include <algorithm>

#include "frontend/interpreter/control_flow.h"
#include "frontend/interpreter/interpreter.h"
#include "frontend/operations/operators.h"
#include "frontend/operations/scalars.h"
#include "ir/analysis.h"

namespace netrun::frontend {

namespace {

using Kind = syntax::Expression::Kind;

/// Whether it reads a tensor where that may have no such element.
bool can_fault(const Recorder::Body& body) {
  return std::ranges::any_of(body.nodes, [&](const ir::Node& node) {
    const auto* formula = node.as<ir::Formula>();
    return formula != nullptr && (!body.checks.empty() || ir::has_op(formula->body, ir::Op::checked_index));
  });
}

}  // namespace

Value Interpreter::evaluate(const Expression& expression) {
  Value result = Poison{};
  attempt(expression.at, [&] {
    Value computed = compute(expression);
    check_extents(computed);
    result = std::move(computed);
    charge(result);
  });
  if (is_watched()) watcher_->evaluated(*frame_->file, expression, result);
  return result;
}

Value Interpreter::compute(const Expression& expression) {
  switch (expression.kind) {
    case Kind::none:
      return None{};
    case Kind::boolean:
      return expression.integer != 0;
    case Kind::integer:
      return ir::Extent(expression.integer);
    case Kind::real:
      return expression.real;
    case Kind::string:
      return expression.text;
    case Kind::name:
      return look_up(expression.text);
    case Kind::list:
    case Kind::comprehension:
      return list(expression);
    case Kind::unary:
    case Kind::binary: {
      Values operands;
      for (const Expression& child : expression.children) operands.push_back(evaluate(child));
      if (any_poison(operands)) return Poison{};
      return operands.size() == 1 ? unary_operator(recorder_, expression.text, operands[0])
                                  : binary_operator(recorder_, expression.text, operands[0], operands[1]);
    }
    case Kind::logical:
      return logical(expression);
    case Kind::conditional:
      return conditional(expression);
    case Kind::member:
      return member(expression);
    case Kind::subscript:
      return subscripted(expression);
    case Kind::call:
      return call(expression);
    case Kind::reduction:
      return reduction(expression);
    case Kind::star:
      fail(message::misplaced_star);
    case Kind::keyword:
      fail(message::attribute_keyword);
    default:
      throw std::logic_error("this part of an expression has no value of its own");
  }
}

void Interpreter::append(const Expression& element, Values& values) {
  const bool spreads = element.kind == Kind::star;
  Value value = evaluate(spreads ? element.children[0] : element);
  if (!spreads || value.is<Poison>()) {
    values.push_back(std::move(value));
    return;
  }
  const Values& items = as_list(value, "what follows '*'");
  check_length(values.size() + items.size());
  charge_items(value.as<List>()->bulk());
  values.insert(values.end(), items.begin(), items.end());
}

Value Interpreter::list(const Expression& expression) {
  Values values;
  if (expression.kind == Kind::list) {
    for (const Expression& element : expression.children) append(element, values);
  } else if (!comprehend(expression, 1, values)) {
    return Poison{};
  }
  return any_poison(values) ? Value(Poison{}) : List(std::move(values));
}

bool Interpreter::comprehend(const Expression& expression, std::size_t clause, Values& values) {
  if (clause == expression.children.size()) {
    append(expression.children[0], values);
    check_length(values.size());
    return values.empty() || !values.back().is<Poison>();
  }
  const Expression& current = expression.children[clause];
  if (current.kind == Kind::if_clause) {
    const Value keeps = decide(current.children[0]);
    if (keeps.is<Poison>()) return false;
    if (!keeps.is<bool>()) fail_kind("the condition of a comprehension", "known at build time", keeps);
    return !*keeps.as<bool>() || comprehend(expression, clause + 1, values);
  }
  const Value source = evaluate(current.children[1]);
  if (source.is<Poison>()) return false;
  TemporaryNames names(*frame_->variables);
  for (const Value& item : as_list(source, "what 'for' runs over")) {
    unpack(current.children[0], item,
           [&](const std::string& name, const Value& value) { names.bind(name, value); });
    if (!comprehend(expression, clause + 1, values)) return false;
  }
  return true;
}

Value Interpreter::logical(const Expression& expression) {
  Value left = evaluate(expression.children[0]);
  if (left.is<Poison>() || truth_of(left) == (expression.text == "or")) return left;
  Value right;
  Recorder::Body body;
  const auto evaluate_right = [&] { right = evaluate(expression.children[1]); };
  const bool may_skip = !truth_of(left) && is_single(left) && !recorder_.in_formula;
  may_skip ? recorder_.record(body, evaluate_right) : evaluate_right();
  const std::function<Value()> take_left = [&] { return left; };
  const std::function<Value()> take_right = [&] {
    recorder_.splice(body);
    return right;
  };
  // Only a branch keeps the run from `x[i]` in `i < n and x[i] > 0`.
  if (is_single(right) && can_fault(body)) {
    const bool is_and = expression.text == "and";
    return BranchRecorder(*this, left)
        .choose(is_and ? take_right : take_left, is_and ? take_left : take_right);
  }
  return take_right().is<Poison>() ? right : logical_operator(recorder_, expression.text, left, right);
}

Value Interpreter::conditional(const Expression& expression) {
  Value condition = evaluate(expression.children[0]);
  if (condition.is<Poison>()) return condition;
  if (const std::optional<bool> truth = truth_of(condition))
    return evaluate(expression.children[*truth ? 1 : 2]);
  return BranchRecorder(*this, condition)
      .choose([&] { return evaluate(expression.children[1]); },
              [&] { return evaluate(expression.children[2]); });
}

Value Interpreter::member(const Expression& expression) {
  Value whole = evaluate(expression.children[0]);
  const std::string& name = expression.text;
  if (whole.is<Poison>()) return whole;
  if (const auto* scope = whole.as<Scope>()) return child_scope(*scope, name);

  std::string hint;
  if (const auto* module = whole.as<Module>()) {
    if (module->file->declared.contains(name)) return module->file->declared.at(name);
    if (module->file->incomplete) return Poison{};
    std::vector<std::string> candidates;
    for (const auto& entry : module->file->declared) candidates.push_back(entry.first);
    hint = suggest(name, candidates);
  } else if (find(name, true) != nullptr) {
    hint = fmt::format("there are no methods; write '{0}(x)' or 'x |> {0}'", name);
  }
  fail(failure(message::unknown_member, describe(whole), name), hint);
}

Value Interpreter::subscripted(const Expression& expression) {
  const Value whole = evaluate(expression.children[0]);
  std::vector<Subscript> items;
  for (const Expression& item : std::span(expression.children).subspan(1)) {
    if (item.kind == Kind::ellipsis) {
      items.push_back({Subscript::Kind::ellipsis});
    } else if (item.kind == Kind::slice) {
      items.push_back({Subscript::Kind::slice, evaluate(item.children[0]), evaluate(item.children[1]),
                       evaluate(item.children[2])});
    } else {
      Values values;
      append(item, values);
      for (Value& value : values) items.push_back({Subscript::Kind::value, std::move(value)});
    }
  }
  const auto is_poisoned = [](const Subscript& item) {
    return item.value.is<Poison>() || item.stop.is<Poison>() || item.step.is<Poison>();
  };
  if (whole.is<Poison>() || std::any_of(items.begin(), items.end(), is_poisoned)) return Poison{};
  return subscript(recorder_, whole, items);
}

Value Interpreter::decide(const Expression& condition) {
  Value value = evaluate(condition);
  if (value.is<Poison>()) return value;
  const bool is_sound = attempt(condition.at, [&] {
    const std::optional<bool> truth = truth_of(value);
    value = truth ? Value(*truth) : run_time_truth(recorder_, value);
  });
  return is_sound ? value : Poison{};
}

void Interpreter::unpack(const Expression& targets, const Value& value, const Binder& bind) {
  if (targets.kind == Kind::name) return bind(targets.text, value);
  if (value.is<Poison>()) {
    for (const Expression& target : targets.children) unpack(target, value, bind);
    return;
  }
  const Values& items = as_list(value, "what is unpacked");
  const std::optional<Values> parts = distribute(targets.children, items);
  if (!parts) fail(message::unpack_count, items.size(), targets.children.size());
  for (std::size_t i = 0; i < parts->size(); ++i) {
    const Expression& target = targets.children[i];
    unpack(target.kind == Kind::star ? target.children[0] : target, (*parts)[i], bind);
  }
}

std::optional<Values> distribute(const std::vector<syntax::Expression>& targets, const Values& items) {
  const auto is_star = [](const syntax::Expression& target) { return target.kind == Kind::star; };
  const auto star = std::find_if(targets.begin(), targets.end(), is_star);
  if (star == targets.end()) return items.size() == targets.size() ? std::optional(items) : std::nullopt;
  if (std::any_of(star + 1, targets.end(), is_star)) fail(message::two_stars);
  if (items.size() + 1 < targets.size()) return std::nullopt;

  const auto first = items.begin() + (star - targets.begin());
  const auto last = items.end() - (targets.end() - star - 1);
  Values parts(items.begin(), first);
  parts.emplace_back(List(Values(first, last)));
  parts.insert(parts.end(), last, items.end());
  return parts;
}

}  // namespace netrun::frontend
