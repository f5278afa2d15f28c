#include <algorithm>
#include <cmath>

#include "frontend/interpreter/interpreter.h"
#include "io/labels.h"
#include "ir/quantization.h"

namespace netrun::frontend {
namespace {

constexpr int many = -1;

struct Rule {
  std::string_view name;
  /// The kinds of statement that can have it, each between spaces.
  std::string_view places;
  /// What its arguments must be, in words and as a test.
  std::string_view takes;
  bool (*accepts)(const Value&) = nullptr;
  /// How many there are, or `many` for one or more.
  int count = 1;
};

bool is_text(const Value& value) { return value.is<std::string>() && !value.as<std::string>()->empty(); }
bool is_format(const Value& value) { return value.is<Format>(); }
bool is_precision(const Value& value) {
  return value.is<Type>() && (is_float(*value.as<Type>()) || *value.as<Type>() == Type::i8);
}
bool is_count(const Value& value) { return value.is<ir::Extent>() && value.as<ir::Extent>()->constant(); }
bool is_finite(const Value& value) {
  return !value.is<bool>() && std::isfinite(number_of(value).value_or(NAN));
}
bool is_bound(const Value& value) {
  return value.is<List>() ? std::ranges::all_of(value.as<List>()->items(), is_count) : is_count(value);
}
bool is_choice(const Value& value) {
  return value.is<List>() ? !value.as<List>()->items().empty() : value.is<Type>() || value.is<Format>();
}

constexpr Rule rules[] = {
    {"name", " input output assignment layer plugin ", "one string that is not empty", is_text},
    {"metadata", " output assignment layer plugin ", "one string that is not empty", is_text},
    {"precision", " output assignment layer plugin ", "one float type, or i8", is_precision},
    {"format", " input output ", "formats such as linear or hwc8", is_format, many},
    {"labels", " output ", "the path or hf:// URL of one file", is_text},
    {"tune", " dim ", "build-time integers", is_count, many},
    {"ignore", " weights ", "the names of scopes, as strings", is_text, many},
    {"range", " input output assignment ", "two finite numbers", is_finite, 2},
    {"broadcast", " input ", "no arguments", is_text, 0},
    {"host", " input output ", "no arguments", is_text, 0},
    {"values", " input ", "the least and the greatest values, each an integer or a list of them", is_bound,
     2},
    {"alias", " output ", "the name of an input", is_text},
    {"version", " plugin ", "one string that is not empty", is_text},
    {"namespace", " plugin ", "one string that is not empty", is_text},
    {"supports", " plugin ", "a list of types and a list of formats", is_choice, 2},
};

Rule rule_for(const std::string& name, const std::string& place, bool has_arguments) {
  std::vector<std::string> names;
  for (const Rule& rule : rules) {
    names.emplace_back(rule.name);
    if (rule.name != name) continue;
    if (rule.places.find(fmt::format(" {} ", place)) == std::string_view::npos) {
      fail(message::misplaced_attribute, name,
           place == "assignment" ? "an assignment" : fmt::format("'{}'", place));
    }
    return rule;
  }
  std::string hint = suggest(name, names);
  if (hint.empty() && !has_arguments) hint = "a matrix product is 'matmul(a, b)'";
  fail(failure(message::unknown_attribute, name), hint);
}

}  // namespace

const Attributes::Entry* Attributes::find(const std::string& name) const {
  const auto found = entries.find(name);
  return found != entries.end() ? &found->second : nullptr;
}

Attributes Interpreter::read_attributes(const Statement& statement) {
  Attributes attributes;
  for (const syntax::Attribute& attribute : statement.attributes) {
    attempt(attribute.name.at, [&] {
      const std::string& name = attribute.name.text;
      const Rule rule = rule_for(name, statement.declares.empty() ? "assignment" : statement.declares,
                                 !attribute.arguments.empty());
      Values arguments;
      for (const Expression& argument : attribute.arguments) {
        // An input's name has often been rebound by the time that it is aliased.
        if (name != "alias") {
          append(argument, arguments);
        } else if (argument.kind == Expression::Kind::name && inputs_.contains(argument.text)) {
          arguments.emplace_back(argument.text);
        } else {
          arguments.push_back(evaluate(argument).is<Poison>() ? Value(Poison{}) : None{});
        }
      }
      if (any_poison(arguments)) return;
      if ((rule.count == many ? arguments.empty() : std::ssize(arguments) != rule.count) ||
          !std::all_of(arguments.begin(), arguments.end(), rule.accepts)) {
        fail(message::attribute_arguments, name, rule.takes);
      }
      if (!attributes.entries.try_emplace(name, attribute.name.at, arguments).second)
        fail(message::repeated_attribute, name);
    });
  }
  return attributes;
}

Annotations Interpreter::annotate(const Attributes& attributes) const {
  Annotations result = recorder_.annotations;
  if (const auto* name = attributes.find("name")) result.name = to_text(name->arguments[0]);
  if (const auto* metadata = attributes.find("metadata"))
    result.metadata.push_back(to_text(metadata->arguments[0]));
  if (const auto* precision = attributes.find("precision")) {
    const Type type = *precision->arguments[0].as<Type>();
    result.eight_bits = ir::is_eight_bit(type) ? std::optional(type) : std::nullopt;
    result.precision = result.eight_bits ? Type::f16 : type;
  }
  return result;
}

ir::Port Interpreter::make_port(const std::string& name, const TensorValue& tensor,
                                const Attributes& attributes) {
  const Attributes::Entry* renamed = attributes.find("name");
  ir::Port port{.name = renamed != nullptr ? to_text(renamed->arguments[0]) : name, .location = where()};
  port.on_host = attributes.find("host") != nullptr;
  for (const auto* ports : {&recorder_.graph().inputs, &recorder_.graph().outputs}) {
    const auto clashes = [&](const ir::Port& other) { return other.name == port.name; };
    if (std::any_of(ports->begin(), ports->end(), clashes)) fail(message::repeated_port, port.name);
  }
  if (const Attributes::Entry* formats = attributes.find("format")) {
    attempt(formats->at, [&] {
      port.formats.clear();
      for (const Value& argument : formats->arguments) {
        const Format format = *argument.as<Format>();
        if (!ir::layout_of(format, tensor.type, tensor.shape))
          fail(message::unsuitable_format, to_string(format), describe(tensor));
        port.formats.push_back(format);
      }
    });
  }
  if (const Attributes::Entry* labels = attributes.find("labels");
      labels != nullptr && goal_ == Goal::graph) {
    attempt(labels->at, [&] {
      const std::string source = to_text(labels->arguments[0]);
      if (is_watched() && io::needs_download(source, "config.json")) return;
      port.labels = io::read_labels(locator().locate(source, "config.json"));
      const auto problem = [&] {
        return failure(message::label_count, port.labels.size(), describe(tensor));
      };
      if (tensor.shape.empty()) throw problem();
      recorder_.require_equal(tensor.shape.back(), static_cast<std::int64_t>(port.labels.size()), problem);
    });
  }
  return port;
}

std::optional<ir::Shape> Interpreter::declare_values(const std::string& name, const TensorValue& tensor,
                                                     const Attributes& attributes) {
  const Attributes::Entry* values = attributes.find("values");
  if (values == nullptr) return std::nullopt;
  if (!suits_shape_tensor(tensor.type, tensor.shape) || tensor.shape.size() > 1 ||
      attributes.find("broadcast") != nullptr)
    fail(message::values_target, max_shape_elements, describe(tensor));
  const auto count = static_cast<std::size_t>(ir::volume(tensor.shape).value());
  const auto bounds = [&](const Value& given) {
    const ir::Shape list =
        given.is<List>() ? as_shape(given, "a bound") : ir::Shape(count, *given.as<ir::Extent>());
    if (list.size() != count) fail(message::values_count, list.size(), describe(tensor));
    return ir::values(list);
  };
  const std::vector<std::int64_t> low = bounds(values->arguments[0]);
  const std::vector<std::int64_t> high = bounds(values->arguments[1]);
  ir::Shape contents;
  for (std::size_t i = 0; i < count; ++i) {
    if (low[i] > high[i]) fail(message::empty_range, "values", low[i], high[i]);
    if (!holds_range(tensor.type, {low[i], high[i]}))
      fail(message::values_range, low[i], high[i], to_string(tensor.type));
    // No declared dimension can have such a name.
    const ir::Symbol symbol = ir::Symbol::dimension(fmt::format("{}[{}]", name, i), {low[i], high[i]});
    recorder_.graph().dimensions.push_back({.symbol = symbol, .location = location(values->at)});
    contents.emplace_back(symbol);
  }
  return contents;
}

void Interpreter::apply_alias(ir::Port& port, const TensorValue& tensor, const Attributes& attributes) {
  const Attributes::Entry* alias = attributes.find("alias");
  if (alias == nullptr) return;
  attempt(alias->at, [&] {
    const ir::Graph& graph = recorder_.graph();
    const int position = inputs_.at(to_text(alias->arguments[0]));
    const ir::Port input = graph.inputs[position];
    const TensorValue buffer{input.value, graph.values[input.value].type, graph.values[input.value].shape};
    const auto is_plain = [](const ir::Port& any) {
      return any.formats == std::vector{Format::linear} && !any.is_broadcast && !any.on_host && !any.contents;
    };
    if (!is_plain(input) || !is_plain(port) ||
        std::ranges::count(graph.outputs, std::optional(position), &ir::Port::alias) > 0)
      fail(message::alias_attributes);
    // The type that it would have without `precision` is no concern of the buffer's.
    const bool type_fits = tensor.type == buffer.type || goal_ == Goal::plain_types;
    if (!type_fits || tensor.shape != buffer.shape)
      fail(message::alias_mismatch, describe(tensor), input.name, describe(buffer));
    port.alias = position;
  });
}

void Interpreter::apply_range(const Value& value, const Attributes& attributes) {
  const Attributes::Entry* stated = attributes.find("range");
  if (stated == nullptr || value.is<Poison>()) return;
  attempt(stated->at, [&] {
    const TensorValue* tensor = value.as<TensorValue>();
    if (tensor == nullptr || !is_float(tensor->type)) fail(message::range_target, describe(value));
    const ir::Range range{number_of(stated->arguments[0]).value_or(0),
                          number_of(stated->arguments[1]).value_or(0)};
    if (range.min > range.max) fail(message::empty_range, "range", range.min, range.max);
    std::optional<ir::Range>& held = recorder_.graph().values[tensor->id].range;
    if (held && *held != range) fail(message::second_range, held->min, held->max);
    held = range;
  });
}

std::vector<std::int64_t> Interpreter::tuned_values(const Attributes& attributes, ir::Interval range) {
  const Attributes::Entry* tune = attributes.find("tune");
  std::vector<std::int64_t> values;
  if (tune == nullptr) return values;
  attempt(tune->at, [&] {
    for (const Value& argument : tune->arguments) {
      const std::int64_t value = argument.as<ir::Extent>()->value();
      if (value < range.min || value > range.max) fail(message::tune_range, value, range.min, range.max);
      values.push_back(value);
    }
    for (const ir::Dimension& other : recorder_.graph().dimensions) {
      if (values.size() > 1 && other.tuned.size() > 1 && other.tuned.size() != values.size()) {
        fail(message::tune_count, values.size(), other.tuned.size());
      }
    }
  });
  return values;
}

}  // namespace netrun::frontend
