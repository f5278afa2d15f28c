#include <fmt/ranges.h>

#include <algorithm>

#include "frontend/interpreter/interpreter.h"
#include "frontend/interpreter/layer_use.h"
#include "frontend/interpreter/plugins.h"
#include "frontend/operations/builtins.h"
#include "frontend/operations/scalars.h"

namespace netrun::frontend {
namespace {

using Kind = syntax::Expression::Kind;
using Named = std::vector<std::pair<std::string, Value>>;

/// The argument for each parameter, where one was given.
std::vector<std::optional<Value>> pair_up(const std::string& layer,
                                          const std::vector<std::string>& parameters,
                                          const Values& positional, const Named& named) {
  const auto signature = [&] { return fmt::format("its parameters are {}", fmt::join(parameters, ", ")); };
  if (positional.size() > parameters.size()) {
    fail(failure(message::extra_arguments, layer, parameters.size(), positional.size()),
         parameters.empty() ? "" : signature());
  }
  std::vector<std::optional<Value>> paired(positional.begin(), positional.end());
  paired.resize(parameters.size());
  for (const auto& [name, value] : named) {
    const auto parameter = std::find(parameters.begin(), parameters.end(), name);
    if (parameter == parameters.end()) {
      const std::string hint = suggest(name, parameters);
      fail(failure(message::unknown_keyword, layer, name),
           hint.empty() && !parameters.empty() ? signature() : hint);
    }
    if (std::exchange(paired[parameter - parameters.begin()], value))
      fail(message::repeated_argument, layer, name);
  }
  return paired;
}

std::vector<std::string> parameter_names(const syntax::Layer& layer) {
  std::vector<std::string> names;
  for (const syntax::Parameter& parameter : layer.parameters) names.push_back(parameter.name.text);
  return names;
}

/// The library has attributes of its own: `@whole("name")` records a layer as an `ir::Call`, `@elementwise`
/// runs it on single elements to make one formula, `@axes_by_name` allows one argument by position, and
/// `@codes` says that its fp8 tensors are codes, which `@precision` leaves alone as it does integers.
const syntax::Attribute* library_mark(const Layer& layer, std::string_view name) {
  if (layer.file != nullptr) return nullptr;
  for (const syntax::Attribute& attribute : layer.statement->attributes) {
    if (attribute.name.text == name) return &attribute;
  }
  return nullptr;
}

/// An argument or the result of a library layer, under `@precision`.
Value covered(Recorder& recorder, const Layer& layer, const Value& value) {
  if (library_mark(layer, "codes") == nullptr) return recorder.covered(value);
  if (const auto* list = value.as<List>()) {
    Values items;
    for (const Value& item : list->items()) items.push_back(covered(recorder, layer, item));
    return List(std::move(items));
  }
  const auto* tensor = value.as<TensorValue>();
  return tensor != nullptr && tensor->type == Type::fp8 ? value : recorder.covered(value);
}

std::string pattern_text(const syntax::Expression& item, const Value* expected) {
  if (item.kind == Kind::star) return '*' + pattern_text(item.children[0], expected);
  if (item.kind != Kind::name) return expected != nullptr ? to_text(*expected) : "?";
  const bool adds_nothing = expected == nullptr || to_text(*expected) == item.text;
  return adds_nothing ? item.text : fmt::format("{} = {}", item.text, to_text(*expected));
}

}  // namespace

Value Interpreter::call(const Expression& expression) {
  const Expression& target = expression.children[0];
  Value callee = Poison{};
  attempt(target.at,
          [&] { callee = target.kind == Kind::name ? look_up(target.text, true) : compute(target); });
  if (is_watched()) watcher_->evaluated(*frame_->file, target, callee);

  Arguments arguments;
  bool poisoned = false;
  for (const Expression& argument : std::span(expression.children).subspan(1)) {
    if (argument.kind == Kind::keyword) {
      poisoned |=
          arguments.named.emplace_back(argument.text, evaluate(argument.children[0])).second.is<Poison>();
      continue;
    }
    append(argument, arguments.positional);
    // With a list of unknown length spread among them, not even the arguments' count can be checked.
    if (argument.kind == Kind::star && any_poison(arguments.positional)) callee = Poison{};
  }
  poisoned |= any_poison(arguments.positional);

  if (callee.is<Poison>()) return callee;
  if (const auto* builtin = callee.as<const Builtin*>()) return call_builtin(**builtin, arguments);
  const Layer* layer = callee.as<Layer>();
  if (layer == nullptr) fail(message::not_callable, describe(callee));
  // The user's own layers run even on poison, as they may hold errors of their own.
  if (layer->file != nullptr || frame_->file == nullptr) return call_layer(*layer, arguments);
  if (!poisoned) return call_library(*layer, std::move(arguments));
  pair_up(layer->definition().name.text, parameter_names(layer->definition()), arguments.positional,
          arguments.named);
  return Poison{};
}

Value Interpreter::call_builtin(const Builtin& builtin, const Arguments& arguments) {
  Values values = builtin.parameters.empty() ? arguments.positional : Values{};
  const auto paired = pair_up(builtin.name, builtin.parameters,
                              builtin.parameters.empty() ? Values{} : arguments.positional, arguments.named);
  for (std::size_t i = 0; i < paired.size(); ++i) {
    if (!paired[i] && i < builtin.required)
      fail(message::missing_argument, builtin.name, builtin.parameters[i]);
    values.push_back(paired[i].value_or(None{}));
  }
  return any_poison(values) ? Poison{} : builtin.run(recorder_, values);
}

Value Interpreter::call_library(const Layer& layer, Arguments arguments) {
  const std::string& name = layer.definition().name.text;
  if (library_mark(layer, "axes_by_name") != nullptr && arguments.positional.size() > 1) {
    const std::string other =
        name == "max" || name == "min" ? fmt::format(", or '{}imum(a, b)' to compare", name) : "";
    fail(failure(message::positional_axes, name), fmt::format("write '{}(x, axes = ...)'{}", name, other));
  }
  const auto first_new = static_cast<ir::ValueId>(recorder_.graph().values.size());
  for (Value& argument : arguments.positional) argument = covered(recorder_, layer, argument);
  for (auto& argument : arguments.named) argument.second = covered(recorder_, layer, argument.second);

  const Value result = call_layer(layer, arguments);
  if (arguments.positional.size() > 1 && arguments.positional[1].is<Scope>()) {
    const auto end = static_cast<ir::ValueId>(recorder_.graph().values.size());
    recorder_.name_values(first_new, end, arguments.positional[1].as<Scope>()->path);
  }
  return covered(recorder_, layer, result);
}

Value Interpreter::call_layer(const Layer& layer, const Arguments& arguments) {
  const syntax::Layer& definition = layer.definition();
  const std::string& name = definition.name.text;
  const std::vector<std::string> parameters = parameter_names(definition);
  const auto paired = pair_up(name, parameters, arguments.positional, arguments.named);
  for (std::size_t i = 0; i < paired.size(); ++i) {
    if (!paired[i] && !definition.parameters[i].fallback)
      fail(message::missing_argument, name, parameters[i]);
  }

  const bool in_library = layer.file == nullptr;
  const bool enters_library = in_library && !recorder_.in_library && !recorder_.in_formula;
  Names variables;
  Frame frame{layer.file, &variables, {.layer = name}};
  if (!in_library) {
    frame.location = {layer.file->source, definition.name.at.line, definition.name.at.column, name,
                      std::make_shared<const ir::Location>(where())};
  }
  const Override current(frame_, &frame);
  const Override user(user_frame_, in_library ? user_frame_ : &frame);
  const Override library(recorder_.in_library, in_library);
  const Override annotations(recorder_.annotations,
                             annotate(in_library ? Attributes{} : read_attributes(*layer.statement)));
  try {
    Values values;
    for (std::size_t i = 0; i < paired.size(); ++i) {
      values.push_back(paired[i] ? *paired[i] : evaluate(*definition.parameters[i].fallback));
      variables[parameters[i]] = values.back();
    }
    if (!definition.results.empty()) return PluginRecorder(*this, layer, std::move(values)).record();
    const auto body = [&](const Values& given) { return run_body(layer, given); };
    const auto record = [&]() -> Value {
      if (const syntax::Attribute* whole = library_mark(layer, "whole")) {
        const Override outside(recorder_.in_formula, false);
        return recorder_.call(whole->arguments.at(0).text, parameters, values, body);
      }
      return library_mark(layer, "elementwise") != nullptr ? recorder_.map(values, body) : body(values);
    };
    const std::size_t first_node = recorder_.graph().nodes.size();
    Value result = record();
    if (enters_library) mark_layer_use(recorder_.graph(), first_node, name, parameters, values);
    return result;
  } catch (Failure& failure) {
    // The outermost layer has the last word.
    if (in_library) failure.library_layer = name;
    throw;
  }
}

Value Interpreter::run_body(const Layer& layer, const Values& arguments) {
  const syntax::Layer& definition = layer.definition();
  for (std::size_t i = 0; i < arguments.size(); ++i)
    (*frame_->variables)[definition.parameters[i].name.text] = arguments[i];
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const syntax::Parameter& parameter = definition.parameters[i];
    if (!parameter.pattern.type && !parameter.pattern.shape) continue;
    if (arguments[i].is<None>() && parameter.fallback) continue;
    const std::string owner = layer.file != nullptr ? fmt::format(" of '{}'", definition.name.text) : "";
    match(parameter.pattern, arguments[i], fmt::format("the argument '{}'{}", parameter.name.text, owner),
          true);
  }
  if (is_watched()) watcher_->entered(*frame_->file, definition, *frame_->variables);
  if (execute(definition.body) != Flow::leave) fail(message::missing_return, definition.name.text);
  return frame_->result;
}

std::optional<Value> Interpreter::expect(const Expression& item, const Value& actual, bool binds) {
  const Expression& inner = item.kind == Kind::star ? item.children[0] : item;
  if (inner.kind == Kind::name && inner.text == "_") return std::nullopt;
  const Value* known = inner.kind == Kind::name ? find(inner.text) : nullptr;
  const bool is_free = known == nullptr || is_callable(*known) || known->is<Format>();
  if (!binds || inner.kind != Kind::name || !is_free) return evaluate(inner);
  (*frame_->variables)[inner.text] = actual;
  return std::nullopt;
}

void Interpreter::match(const syntax::Pattern& pattern, const Value& value, const std::string& what,
                        bool binds) {
  const std::vector<Expression> no_items;
  const std::vector<Expression>& items = pattern.shape ? pattern.shape->children : no_items;
  if (pattern.shape && pattern.shape->kind != Kind::list) fail(message::pattern_form);
  if (value.is<Poison>()) {
    if (pattern.type) expect(*pattern.type, value, binds);
    for (const Expression& item : items) expect(item, value, binds);
    return;
  }
  if (!is_numeric(value)) fail_kind(what, "a tensor", value);

  const Type type = typing_of(value).type;
  const std::optional<Value> wanted = pattern.type ? expect(*pattern.type, type, binds) : std::nullopt;
  if (wanted && !wanted->is<Poison>() && as_type(*wanted, "a pattern's type") != type) {
    // A float weight takes whichever float type it is asked for.
    const bool adapts =
        typing_of(value).origin != Origin::tensor && is_float(type) && is_float(*wanted->as<Type>());
    if (!adapts && goal_ == Goal::graph) fail(message::pattern_type, what, to_text(*wanted), describe(value));
  }
  if (pattern.shape) match_shape(items, value, what, binds);
}

void Interpreter::match_shape(const std::vector<Expression>& items, const Value& value,
                              const std::string& what, bool binds) {
  const ir::Shape shape = extents_of(value);
  const std::optional<Values> parts = distribute(items, Values(shape.begin(), shape.end()));
  std::vector<std::optional<Value>> expected(items.size());
  const auto problem = [&] {
    std::vector<std::string> texts;
    for (std::size_t i = 0; i < items.size(); ++i) {
      if (items[i].kind == Kind::integer) expected[i] = ir::Extent(items[i].integer);
      texts.push_back(pattern_text(items[i], expected[i] ? &*expected[i] : nullptr));
    }
    return failure(message::pattern_shape, what, fmt::format("[{}]", fmt::join(texts, ", ")),
                   describe(value));
  };
  if (!parts) throw problem();
  for (std::size_t i = 0; i < items.size(); ++i) expected[i] = expect(items[i], (*parts)[i], binds);
  for (std::size_t i = 0; i < items.size(); ++i) {
    const Value item = expected[i].value_or(Poison{});
    if (item.is<Poison>()) continue;
    const bool is_star = items[i].kind == Kind::star;
    const ir::Shape needed = as_shape(is_star ? item : List({item}), "a pattern");
    const ir::Shape actual = as_shape(is_star ? (*parts)[i] : List({(*parts)[i]}), "a pattern");
    if (needed.size() != actual.size()) throw problem();
    for (std::size_t axis = 0; axis < needed.size(); ++axis)
      recorder_.require_equal(needed[axis], actual[axis], problem);
  }
}

}  // namespace netrun::frontend
