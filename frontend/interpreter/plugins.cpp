#include "frontend/interpreter/plugins.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "frontend/operations/scalars.h"
#include "ir/plugin/object.h"
#include "ir/plugin/registry.h"

namespace netrun::frontend {
namespace {

/// The items of a list, or the value alone.
Values items_of(const Value& value) { return value.is<List>() ? value.as<List>()->items() : Values{value}; }

template <class T>
std::vector<T> constants_of(const Value& value) {
  std::vector<T> constants;
  for (const Value& item : items_of(value)) {
    if (!item.is<T>())
      fail(message::attribute_arguments, "supports", "a list of types and a list of formats");
    constants.push_back(*item.as<T>());
  }
  return constants;
}

/// A field with a stated type takes it, as `slope: f32 = 2` does.
Value in_stated_type(const Value& value, Type type, const std::string& what) {
  if (is_float(type) && number_of(value) && !value.is<bool>()) return number_of(value).value_or(0);
  const bool suits = type == Type::boolean ? value.is<bool>() : is_integer(type) && value.is<ir::Extent>();
  if (!suits) fail(message::pattern_type, what, to_string(type), describe(value));
  check_fits(value, type);
  return value;
}

}  // namespace

std::optional<ir::Field> to_field(const Value& value) {
  if (const auto* truth = value.as<bool>()) return *truth;
  if (const auto* extent = value.as<ir::Extent>()) return *extent;
  if (const auto* real = value.as<double>()) return *real;
  if (value.is<std::string>() || value.is<Type>() || value.is<Format>() || value.is<PadMode>())
    return to_text(value);
  if (!value.is<List>()) return std::nullopt;
  const Values& items = value.as<List>()->items();
  if (std::ranges::all_of(items, &Value::is<ir::Extent>)) return as_shape(value, "a list");
  std::vector<double> numbers;
  for (const Value& item : items) {
    const std::optional<double> number = number_of(item);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  return numbers;
}

PluginRecorder::PluginRecorder(Interpreter& interpreter, const Layer& plugin, Values arguments)
    : interpreter_(interpreter),
      recorder_(interpreter.recorder_),
      statement_(*plugin.statement),
      definition_(plugin.definition()),
      site_(*interpreter.where().caller),
      arguments_(std::move(arguments)) {}

Value PluginRecorder::record() && {
  if (any_poison(arguments_)) return Poison{};
  const Override outside(recorder_.in_formula, false);
  read_identity();
  sort_arguments();
  convert_inputs();

  Values inputs;
  for (const std::size_t position : inputs_) inputs.push_back(arguments_[position]);
  Values results;
  try {
    const auto body = [&](const Values& inner) { return define(inner); };
    results = items_of(recorder_.call(call_.id.name, call_.ports, inputs, body));
  } catch (const Abandoned&) {
    return Poison{};
  }
  for (const syntax::Parameter& result : definition_.results) call_.ports.push_back(result.name.text);
  ir::Node& node = recorder_.graph().nodes.back();
  for (const ir::Value& port : ir::ports_of(recorder_.graph(), node)) call_.port_types.push_back(port.type);
  ir::store_plugin(node, call_);
  node.locations = {site_};

  for (std::size_t i = 0; i < results.size(); ++i) {
    const TensorValue tensor = *results[i].as<TensorValue>();
    if (original_types_.contains(tensor.type) && !fixed_type(definition_.results[i].pattern))
      results[i] = recorder_.stored_as(tensor, original_types_.at(tensor.type));
  }
  return results.size() == 1 ? results[0] : List(results);
}

void PluginRecorder::read_identity() {
  const Attributes attributes = interpreter_.read_attributes(statement_);
  call_.id.name = definition_.name.text;
  if (const auto* version = attributes.find("version")) call_.id.version = to_text(version->arguments[0]);
  if (const auto* space = attributes.find("namespace")) call_.id.name_space = to_text(space->arguments[0]);
  if (const auto* supports = attributes.find("supports")) {
    call_.types = constants_of<Type>(supports->arguments[0]);
    call_.formats = constants_of<Format>(supports->arguments[1]);
  }
}

void PluginRecorder::sort_arguments() {
  for (std::size_t i = 0; i < arguments_.size(); ++i) {
    const syntax::Parameter& parameter = definition_.parameters[i];
    const std::string what = fmt::format("the argument '{}' of '{}'", parameter.name.text, call_.id.name);
    Value& argument = arguments_[i];
    if (argument.is<None>() && (parameter.fallback || !parameter.pattern.shape)) continue;
    if (argument.is<TensorValue>() || argument.is<Scalar>() || parameter.pattern.shape) {
      argument = recorder_.covered(recorder_.as_tensor(argument, what));
      inputs_.push_back(i);
      call_.ports.push_back(parameter.name.text);
      continue;
    }
    if (const std::optional<Type> type = fixed_type(parameter.pattern)) {
      argument = in_stated_type(argument, *type, what);
    } else if (parameter.pattern.type) {
      fail_kind(what, "a tensor", argument);
    }
    const std::optional<ir::Field> field = to_field(argument);
    if (!field) fail_kind(what, "a tensor, a number, a string or a list of numbers", argument);
    call_.fields.emplace(parameter.name.text, *field);
    (*interpreter_.frame_->variables)[parameter.name.text] = argument;
  }
}

std::optional<Type> PluginRecorder::fixed_type(const syntax::Pattern& pattern) const {
  if (!pattern.type) return std::nullopt;
  // A name that an input's pattern has bound is a variable of the frame, but no parameter.
  const std::string& name = pattern.type->text;
  const auto is_named = [&](const syntax::Parameter& parameter) { return parameter.name.text == name; };
  if (interpreter_.frame_->variables->contains(name) &&
      std::ranges::none_of(definition_.parameters, is_named))
    return std::nullopt;
  const Value* known = interpreter_.find(name);
  return known != nullptr && known->is<Type>() ? std::optional(*known->as<Type>()) : std::nullopt;
}

void PluginRecorder::convert_inputs() {
  const auto holds_floats = [](const Value& value) { return is_float(typing_of(value).type); };
  const Values given = arguments_;
  for (const std::size_t position : inputs_) {
    const syntax::Parameter& parameter = definition_.parameters[position];
    const TensorValue& tensor = *given[position].as<TensorValue>();
    std::optional<Type> type = fixed_type(parameter.pattern);
    if (!type) {
      // Floats that share a name for their type meet in one, as the operands of an operator do.
      Values peers{tensor};
      for (const std::size_t other : inputs_) {
        const std::optional<syntax::Expression>& name = definition_.parameters[other].pattern.type;
        if (name && parameter.pattern.type && name->text == parameter.pattern.type->text)
          peers.push_back(given[other]);
      }
      Typing own =
          std::ranges::all_of(peers, holds_floats) ? common_typing(recorder_, peers) : typing_of(tensor);
      if (is_float(own.type) && own.origin != Origin::tensor) own.type = recorder_.default_float();
      type = supported_type(own.type, parameter);
      if (*type != own.type) original_types_.emplace(*type, own.type);
    }
    // Any other misfit is for the pattern to report.
    if (is_float(*type) && is_float(tensor.type)) arguments_[position] = recorder_.stored_as(tensor, *type);
  }
}

Type PluginRecorder::supported_type(Type own, const syntax::Parameter& parameter) const {
  const auto is_listed = [&](Type type) { return std::ranges::count(call_.types, type) > 0; };
  if (call_.types.empty() || is_listed(own)) return own;
  for (const Type type : {Type::f32, Type::f64, Type::f16, Type::bf16}) {
    if (is_float(own) && is_listed(type)) return type;
  }
  fail(message::unsupported_type, call_.id.name, parameter.name.text, to_string(own));
}

Value PluginRecorder::define(const Values& inputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i)
    (*interpreter_.frame_->variables)[call_.ports[i]] = inputs[i];
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const syntax::Pattern& pattern = definition_.parameters[inputs_[i]].pattern;
    interpreter_.match(pattern, inputs[i],
                       fmt::format("the argument '{}' of '{}'", call_.ports[i], call_.id.name), true);
  }
  const std::optional<Value> returned = run_body();
  call_.has_body = returned.has_value();
  return List(returned ? check_results(*returned) : make_placeholders(inputs));
}

std::optional<Value> PluginRecorder::run_body() {
  bool has_left = false;
  auto kernel = definition_.kernels.begin();
  for (std::size_t done = 0;; ++done) {
    for (; kernel != definition_.kernels.end() && kernel->statements_before == done; ++kernel)
      add_kernel(*kernel);
    if (done == definition_.body.size()) break;
    has_left = has_left || interpreter_.execute(definition_.body[done]) == Interpreter::Flow::leave;
    if (has_left && any_poison(items_of(interpreter_.frame_->result))) throw Abandoned{};
  }
  return has_left ? std::optional(interpreter_.frame_->result) : std::nullopt;
}

PluginRecorder::Declared PluginRecorder::read_declaration(const syntax::Parameter& result) {
  const syntax::Pattern& pattern = result.pattern;
  const Values parts{pattern.type ? interpreter_.evaluate(*pattern.type) : None{},
                     pattern.shape ? interpreter_.evaluate(*pattern.shape) : None{}};
  if (any_poison(parts)) throw Abandoned{};
  Declared declared;
  if (pattern.type) declared.type = as_type(parts[0], "an output's type");
  if (pattern.shape) declared.shape = as_shape(parts[1], "an output's shape");
  return declared;
}

Values PluginRecorder::check_results(const Value& returned) {
  Values results = items_of(returned);
  if (results.size() != definition_.results.size())
    fail(message::result_count, call_.id.name, definition_.results.size(), results.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    const syntax::Parameter& result = definition_.results[i];
    const std::string what = fmt::format("the output '{}' of '{}'", result.name.text, call_.id.name);
    TensorValue tensor = recorder_.as_tensor(results[i], what);
    if (const std::optional<Type> type = read_declaration(result).type)
      tensor = recorder_.stored_as(tensor, *type);
    interpreter_.match({.shape = result.pattern.shape}, tensor, what, false);
    results[i] = tensor;
  }
  if (call_.kernels.empty() && !ir::find_plugin(call_.id) && !interpreter_.quiet_)
    interpreter_.diagnostics_.warning(site_, failure(message::body_stands_in, ir::to_string(call_.id)));
  return results;
}

Values PluginRecorder::make_placeholders(const Values& inputs) {
  const std::optional<std::vector<ir::Value>> stated = ask_class(inputs);
  const bool has_code = !call_.kernels.empty() || ir::find_plugin(call_.id);
  Values results;
  for (const syntax::Parameter& result : definition_.results) {
    Declared declared = read_declaration(result);
    if (!declared.type || !declared.shape) {
      if (!has_code) throw Error(ir::missing_plugin(call_.id, {}));
      if (!stated && inputs.empty()) fail(message::incomplete_result, result.name.text);
      const ir::Value like =
          stated ? (*stated)[results.size()] : recorder_.graph().values[inputs[0].as<TensorValue>()->id];
      declared = {declared.type.value_or(like.type), declared.shape.value_or(like.shape)};
    }
    const Type type = declared.type.value_or(Type::f32);
    // Nothing runs it, and NaN keeps passes from assuming a range.
    const ir::Expr filler = ir::literal(is_float(type) ? NAN : 0, type);
    results.emplace_back(recorder_.define(ir::make_indices(declared.shape.value_or(ir::Shape{})), {filler}));
  }
  return results;
}

std::optional<std::vector<ir::Value>> PluginRecorder::ask_class(const Values& inputs) const {
  const std::optional<NetrunPlugin> functions = ir::find_plugin(call_.id);
  if (!functions) return std::nullopt;
  std::vector<ir::Value> values;
  for (const Value& input : inputs) values.push_back(recorder_.graph().values[input.as<TensorValue>()->id]);
  return ir::PluginObject(*functions, call_, {}).outputs(values, definition_.results.size());
}

}  // namespace netrun::frontend
