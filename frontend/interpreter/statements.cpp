#include "frontend/interpreter/control_flow.h"
#include "frontend/interpreter/interpreter.h"
#include "frontend/operations/scalars.h"
#include "ir/limits.h"

namespace netrun::frontend {
namespace {

const syntax::Name* declared_name(const syntax::Statement::Form& form) {
  return std::visit(
      [](const auto& statement) -> const syntax::Name* {
        if constexpr (requires { statement.name; } &&
                      !std::is_same_v<decltype(statement), const syntax::Precision&>) {
          return &statement.name;
        }
        return nullptr;
      },
      form);
}

}  // namespace

Interpreter::Flow Interpreter::execute(std::span<const Statement> block) {
  for (std::size_t i = 0; i < block.size(); ++i) {
    if (execute(block[i], block.subspan(i + 1)) == Flow::leave) return Flow::leave;
  }
  return Flow::next;
}

Interpreter::Flow Interpreter::execute(const Statement& statement, std::span<const Statement> rest) {
  Flow flow = Flow::next;
  if (!attempt(statement.at, [&] { flow = perform(statement, rest); })) return skip({&statement, 1});
  if (is_watched()) watcher_->executed(*frame_->file, statement, *frame_->variables);
  return flow;
}

Interpreter::Flow Interpreter::perform(const Statement& statement, std::span<const Statement> rest) {
  const Statement::Form& form = statement.form;
  if (const auto* choice = std::get_if<syntax::If>(&form)) return branch(*choice, rest);
  if (const auto* each = std::get_if<syntax::For>(&form)) return loop(*each);
  if (const auto* repeat = std::get_if<syntax::While>(&form)) return loop(*repeat);
  if (const auto* assertion = std::get_if<syntax::Assert>(&form)) return check(*assertion);

  const Attributes attributes = read_attributes(statement);
  if (!statement.declares.empty()) {
    if (frame_->in_control_flow) fail(message::conditional_declaration, statement.declares);
    declare(statement, attributes);
    return Flow::next;
  }
  const Override annotations(recorder_.annotations, annotate(attributes));
  if (const auto* result = std::get_if<syntax::Return>(&form)) {
    if (frame_->location.layer.empty()) fail(message::stray_return);
    frame_->result = evaluate(result->value);
    apply_range(frame_->result, attributes);
    return Flow::leave;
  }

  const auto first_new = static_cast<ir::ValueId>(recorder_.graph().values.size());
  const Binder bind = [&](const std::string& name, const Value& value) {
    assign(name, value, attributes, first_new);
  };
  if (const auto* assignment = std::get_if<syntax::Assignment>(&form)) {
    unpack(assignment->targets, evaluate(assignment->value), bind);
  } else {
    bind(std::get<syntax::Formula>(form).name.text, formula(std::get<syntax::Formula>(form)));
  }
  return Flow::next;
}

Interpreter::Flow Interpreter::branch(const syntax::If& form, std::span<const Statement> rest) {
  const Value condition = decide(form.condition);
  if (const auto* truth = condition.as<bool>()) return execute(*truth ? form.then : form.otherwise);
  if (!condition.is<Poison>())
    return BranchRecorder(*this, condition).run(form, rest) ? Flow::leave : Flow::next;
  const Flow first = skip(form.then);
  return skip(form.otherwise) == Flow::leave ? Flow::leave : first;
}

Interpreter::Flow Interpreter::loop(const syntax::For& form) {
  LoopRecorder recorder(*this, form.body, form.condition ? &*form.condition : nullptr);
  const std::optional<Value> list = recorder.take_source(form);
  if (!list) {
    std::move(recorder).run();
    return Flow::next;
  }
  const Value& source = *list;
  if (source.is<Poison>()) return skip(form.body);
  TemporaryNames names(*frame_->variables);
  for (const Value& item : as_list(source, "what 'for' runs over")) {
    charge_steps(1);
    unpack(form.targets, item, [&](const std::string& name, const Value& value) { names.bind(name, value); });
    if (execute(form.body) == Flow::leave) return Flow::leave;
  }
  return Flow::next;
}

Interpreter::Flow Interpreter::loop(const syntax::While& form) {
  for (int round = 0; round < limits::while_rounds; ++round) {
    const Value goes_on = decide(form.condition);
    if (goes_on.is<Poison>()) return skip(form.body);
    if (!goes_on.is<bool>()) LoopRecorder(*this, form.body, &form.condition).run();
    if (truth_of(goes_on) != true) return Flow::next;
    if (execute(form.body) == Flow::leave) return Flow::leave;
  }
  abort(failure(message::endless_loop, limits::while_rounds, "rounds"));
}

Interpreter::Flow Interpreter::check(const syntax::Assert& form) {
  // It has held once, and may be about a type that `precision` sets.
  if (goal_ == Goal::plain_types) return Flow::next;
  const Value condition = evaluate(form.condition);
  if (condition.is<Poison>() || truth_of(condition) == true) return Flow::next;
  const bool on_data =
      condition.is<TensorValue>() || (condition.is<Scalar>() && has_reads(condition.as<Scalar>()->expr));
  const auto problem = [&] {
    const Value text = form.message ? evaluate(*form.message) : Poison{};
    return text.is<Poison>() ? failure(message::failed_assertion) : Failure{to_text(text)};
  };
  // Where the run decides whether it is reached, even one that is false at build time has not failed yet.
  if (on_data || frame_->in_control_flow) {
    attempt(form.condition.at, [&] {
      recorder_.add_assertion(run_time_truth(recorder_, truth_of(condition) ? Value(false) : condition),
                              problem().message);
    });
    return Flow::next;
  }

  const bool holds = attempt(form.condition.at, [&] {
    recorder_.require(to_condition(truth_of(condition) ? Value(false) : condition).expr, problem);
  });
  if (holds) return Flow::next;
  // What follows an assertion relies on it.
  frame_->result = Poison{};
  return Flow::leave;
}

void Interpreter::assign(const std::string& name, const Value& value) {
  if (frame_->location.layer.empty()) {
    const auto declared = frame_->file->declared.find(name);
    if (declared != frame_->file->declared.end() && !declared->second.is<Layer>() &&
        !declared->second.is<Poison>()) {
      fail(message::rebound_constant, name);
    }
  }
  (*frame_->variables)[name] = value;
}

void Interpreter::assign(const std::string& name, const Value& value, const Attributes& attributes,
                         ir::ValueId first_new) {
  assign(name, value);
  apply_range(value, attributes);
  const bool is_plain =
      value.is<bool>() || value.is<ir::Extent>() || value.is<double>() || value.is<std::string>();
  for (const char* attribute : {"name", "metadata", "precision"}) {
    const Attributes::Entry* stated = attributes.find(attribute);
    if (is_plain && stated != nullptr)
      attempt(stated->at, [&] { fail(message::misplaced_attribute, attribute, describe(value)); });
  }
  const TensorValue* tensor = value.as<TensorValue>();
  if (tensor == nullptr || frame_->file == nullptr) return;
  std::string& label = recorder_.graph().values[tensor->id].name;
  if (attributes.find("name") != nullptr) label = recorder_.annotations.name;
  if (label.empty() && tensor->id >= first_new) label = name;
}

void Interpreter::localize(const syntax::Block& block) {
  for (const std::string& name : names_bound_in(block)) {
    const Value* outer = find(name);
    if (outer != nullptr && (is_numeric(*outer) || outer->is<List>() || outer->is<std::string>()))
      frame_->variables->emplace(name, *outer);
  }
}

Interpreter::Flow Interpreter::skip(std::span<const Statement> statements) {
  const bool in_layer = !frame_->location.layer.empty();
  const Binder poison = [&](const std::string& name, const Value& value) {
    (*frame_->variables)[name] = value;
  };
  bool leaves = false;
  for (const Statement& statement : statements) {
    const Statement::Form& form = statement.form;
    if (const auto* assignment = std::get_if<syntax::Assignment>(&form)) {
      unpack(assignment->targets, Poison{}, poison);
    } else if (const auto* choice = std::get_if<syntax::If>(&form)) {
      leaves |= skip(choice->then) == Flow::leave;
      leaves |= skip(choice->otherwise) == Flow::leave;
    } else if (const auto* each = std::get_if<syntax::For>(&form)) {
      leaves |= skip(each->body) == Flow::leave;
    } else if (const auto* repeat = std::get_if<syntax::While>(&form)) {
      leaves |= skip(repeat->body) == Flow::leave;
    } else if (std::holds_alternative<syntax::Return>(form)) {
      leaves |= in_layer;
    } else if (std::holds_alternative<syntax::Import>(form)) {
      frame_->file->incomplete = true;
    } else if (const syntax::Name* name = declared_name(form)) {
      const std::string& word = statement.declares;
      const bool is_shared =
          !in_layer && (word == "const" || word == "dim" || word == "layer" || word == "plugin");
      (is_shared ? frame_->file->declared : *frame_->variables)[name->text] = Poison{};
      if (word == "const") settings_.push_back(frame_->file->setting_prefix + name->text);
    }
  }
  if (leaves) frame_->result = Poison{};
  return leaves ? Flow::leave : Flow::next;
}

}  // namespace netrun::frontend
