#include "frontend/onnx/builder.h"

#include <fmt/format.h>
#include <netrun/error.h>

#include <algorithm>
#include <set>

#include "frontend/onnx/text.h"
#include "ir/evaluator.h"
#include "ir/limits.h"

namespace netrun::onnx {
namespace {

using Kind = Definition::Kind;

/// Longer constants go to the weights file, as do all but single floats.
constexpr std::int64_t max_literal_size = 16;
/// A constant is folded if that makes it no larger than this or than its operands.
constexpr std::size_t small_bytes = 256;

bool is_fixed(const Shape& shape) {
  return std::ranges::all_of(shape, [](const Extent& extent) { return extent.constant().has_value(); });
}

Code nest(std::span<const Code> elements, std::span<const Extent> shape) {
  if (shape.empty()) return elements[0];
  Codes rows;
  for (std::int64_t row = 0; row < shape[0].value(); ++row) {
    const std::size_t size = elements.size() / shape[0].value();
    rows.push_back(nest(elements.subspan(row * size, size), shape.subspan(1)));
  }
  return list(std::move(rows));
}

/// The elements as literals, if they are few and each has one.
std::optional<Codes> literals(const Tensor& tensor) {
  const Type type = tensor.type();
  if (tensor.size() > (is_float(type) ? 1 : max_literal_size)) return std::nullopt;
  if (tensor.size() == 0 && tensor.shape().size() > 1) return std::nullopt;
  const Tensor wide = tensor.to(is_float(type) ? Type::f64 : Type::i64);
  Codes codes;
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    if (is_float(type)) {
      const double real = wide.elements<double>()[i];
      codes.push_back(type == Type::f64 ? Code(real) : Code(static_cast<float>(real)));
      continue;
    }
    const std::int64_t integer = wide.elements<std::int64_t>()[i];
    if (integer == INT64_MIN || (integer < 0 && type == Type::u64)) return std::nullopt;
    codes.push_back(type == Type::boolean ? Code(integer != 0) : Code(integer));
  }
  return codes;
}

void bind_constant(frontend::Session& session, const Value& value, const Tensor& tensor) {
  const bool is_weight = value->kind == Kind::weight && adapts(tensor.type());
  session.set(temporary_name(value),
              session.recorder().add_constant(
                  tensor, {}, is_weight ? frontend::Origin::weight : frontend::Origin::tensor));
}

/// Whether the code gives the same whatever the dimensions are, and can run without the user's layers.
bool is_self_contained(const Code& code) {
  if (code.kind == Code::Kind::integer) return code.extent.constant().has_value();
  if (code.kind == Code::Kind::call && !frontend::is_library_name(code.text)) return false;
  return std::ranges::all_of(code.parts, is_self_contained);
}

/// What `root` is computed from, in order, if all of that is self-contained.
std::optional<std::map<int, Value>> ancestors_of(const Value& root) {
  std::map<int, Value> found;
  for (std::vector<Value> pending{root}; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (!found.emplace(value->id, value).second || value.constant() != nullptr) continue;
    if (value->kind == Kind::variable || !is_fixed(value.shape()) || !is_self_contained(value->code))
      return std::nullopt;
    for_each_value(value->code, [&](const Value& operand) { pending.push_back(operand); });
  }
  return found;
}

std::vector<Value> operands_of(const Code& code) {
  std::vector<Value> operands;
  for_each_value(code, [&](const Value& operand) { operands.push_back(operand); });
  return operands;
}

bool should_fold(const Value& value) {
  // Quantized weights stay as the model has them, which is how 8-bit products are recognised.
  if (!is_fixed(value.shape()) || value->code.text.ends_with("quantize")) return false;
  std::size_t bytes = 0;
  for (const Value& operand : operands_of(value->code)) {
    if (operand.constant() == nullptr) return false;
    bytes += operand.constant()->bytes();
  }
  const auto limit = static_cast<std::int64_t>(std::max(bytes, small_bytes) / size_of(value.type()));
  return ir::volume(value.shape()).value() <= limit;
}

/// The type that ONNX gives to a result of narrow float weights alone, which a script would leave in f32.
std::optional<Type> narrow_weight_type(const Value& value) {
  if (value.type() != Type::f32 || value->code.text == "cast") return std::nullopt;
  std::optional<Type> type;
  for (const Value& operand : operands_of(value->code)) {
    if (!is_float(operand.type())) continue;
    if (operand->kind != Kind::weight || operand.type() == Type::f32 || !adapts(operand.type()))
      return std::nullopt;
    type = operand.type();
  }
  return type;
}

/// A few bytes of a model can ask for a tensor of any size, as `ConstantOfShape` does.
bool outgrows_its_constants(const ir::Graph& graph) {
  std::int64_t most = limits::computed_elements;
  for (const ir::Node& node : graph.nodes) {
    if (node.as<ir::Constant>() != nullptr) most += ir::volume(graph.values[node.outputs[0]].shape).value();
  }
  return std::ranges::any_of(
      graph.values, [&](const ir::Value& value) { return ir::volume(value.shape).bounds().max > most; });
}

}  // namespace

Extent Builder::dimension(const std::string& name, ir::Interval range) {
  session_.execute(fmt::format("dim {} in {}..{}", name, range.min, range.max));
  return *session_.get(name).as<Extent>();
}

Value Builder::input(Type type, Shape shape) {
  const Value value = define({.kind = Kind::input, .type = type, .shape = std::move(shape)});
  bind_unknown(value);
  return value;
}

void Builder::bind_unknown(const Value& value) {
  session_.set(temporary_name(value), session_.recorder().add_parameter(value.type(), value.shape()));
}

Value Builder::constant(Tensor tensor, std::string name) {
  const Type type = tensor.type();
  const Value value = define(
      {.kind = Kind::weight, .type = type, .shape = ir::to_shape(tensor.shape()), .name = std::move(name)});
  if (frontend::suits_shape_tensor(type, value.shape()))
    value->elements = ir::to_shape(tensor.to(Type::i64).elements<std::int64_t>());
  if (const std::optional<Codes> elements = literals(tensor)) {
    value->kind = Kind::literal;
    value->code = call("tensor", {nest(*elements, value.shape()), type});
  } else {
    bind_constant(session_, value, tensor);
  }
  value->constant = std::move(tensor);
  return value;
}

Value Builder::sequence(std::vector<Value> items) {
  return define({.kind = Kind::sequence, .items = std::move(items)});
}

Value Builder::evaluate(const Code& code) {
  const std::vector<Value> values = evaluate_all(code);
  if (values.size() != 1) throw Error(fmt::format("it gives {} tensors where one is needed", values.size()));
  return values[0];
}

std::vector<Value> Builder::evaluate_all(const Code& code) {
  if (code.value || code.is_none()) return {code.value};
  std::vector<Value> values;
  if (code.kind == Code::Kind::list) {
    for (const Code& item : code.parts) values.push_back(evaluate(item));
    return values;
  }
  const std::string text = to_text(code);
  if (const auto found = known_.find(text); found != known_.end()) return found->second;

  const Value result = run(code);
  if (const Value x = code.text == "reshape" ? code.parts[0].value : Value();
      x && x.shape() == result.shape())
    return {x};
  values = result->kind == Kind::results ? result->items : std::vector{result};
  for (Value& value : values) {
    rename_measured_axes(value);
    value = settle(value);
  }
  return known_[text] = values;
}

void Builder::require(const Code& condition, std::string message) {
  // A statement of its own, which nothing else shares.
  script_.assertions.push_back({run(condition), std::move(message)});
}

void Builder::require_at_top(const Code& condition, std::string message) {
  require(condition, std::move(message));
  script_.assertions.back().condition->region = 0;
}

Value Builder::define(Definition definition) {
  definition.id = static_cast<int>(definitions_.size());
  definition.scope = scope;
  definition.region = definition.kind == Kind::weight || definition.kind == Kind::setting ? 0 : region_;
  return Value(definitions_.emplace_back(std::move(definition)));
}

Value Builder::run(const Code& code) {
  const Value value = define({.code = code});
  session_.execute(fmt::format("{} = {}", temporary_name(value), to_text(code)));
  const frontend::Value result = session_.get(temporary_name(value));
  const auto describe = [](const Value& target, const frontend::Value& source) {
    const auto* tensor = source.as<frontend::TensorValue>();
    if (tensor == nullptr) throw Error(fmt::format("it gives {}, not a tensor", frontend::describe(source)));
    target->type = tensor->type;
    target->shape = tensor->shape;
    target->elements = tensor->contents;
  };
  if (const auto* results = result.as<frontend::List>()) {
    value->kind = Kind::results;
    for (const frontend::Value& source : results->items()) {
      const Value item = value->items.emplace_back(define({.kind = Kind::item, .code = value}));
      describe(item, source);
      session_.set(temporary_name(item), source);
    }
    return value;
  }
  if (!result.is<frontend::TensorValue>() && code.text != "tensor") return run(call("tensor", {code}));
  describe(value, result);
  const std::optional<Type> narrow = narrow_weight_type(value);
  return narrow ? run(call("cast", {code, *narrow})) : value;
}

Value Builder::settle(Value value) {
  if (value.elements()) return literal(*value.elements(), value.type(), value.shape());
  const Value& source = value->kind == Kind::item ? value->code.value : value;
  const std::vector<Value> operands = operands_of(source->code);
  const auto is_stored = [](const Value& operand) { return operand.constant() != nullptr; };
  const bool folds =
      value->kind == Kind::item ? std::ranges::all_of(operands, is_stored) : should_fold(value);
  std::optional<Tensor> tensor = folds ? compute(value) : std::nullopt;
  if (!tensor) return value;
  // A weight that is only rearranged keeps its name.
  const bool is_same = operands.size() == 1 && operands[0]->kind == Kind::weight &&
                       operands[0].constant()->size() == tensor->size();
  const Value folded = constant(std::move(*tensor), is_same ? operands[0]->name : "");
  folded->folded_from = operands;
  return folded;
}

Value Builder::literal(const Shape& elements, Type type, const Shape& shape) {
  if (is_fixed(elements)) {
    const Tensor tensor(Type::i64, ir::values(shape));
    std::ranges::copy(ir::values(elements), tensor.elements<std::int64_t>().begin());
    return constant(tensor.to(type));
  }
  return define({.kind = Kind::literal,
                 .code = call("tensor", {nest(Codes(elements.begin(), elements.end()), shape), type}),
                 .type = type,
                 .shape = shape,
                 .elements = elements});
}

std::optional<Tensor> compute(const Value& value, const InputReader& read_input) {
  if (value.constant() != nullptr) return *value.constant();
  const std::optional<std::map<int, Value>> ancestors = ancestors_of(value);
  if (!ancestors) return std::nullopt;

  frontend::Session session;
  for (const auto& [id, source] : *ancestors) {
    if (source->kind != Kind::input && source->kind != Kind::weight) continue;
    const std::optional<Tensor> tensor =
        source->constant || !read_input ? source->constant : read_input(source);
    if (!tensor) return std::nullopt;
    bind_constant(session, source, *tensor);
  }
  for (const auto& [id, source] : *ancestors) {
    if (source->kind != Kind::computed && source->kind != Kind::results) continue;
    std::vector<std::string> names;
    for (const Value& item : source->items) names.push_back(temporary_name(item));
    const std::string target =
        names.empty() ? temporary_name(source) : fmt::format("[{}]", fmt::join(names, ", "));
    session.execute(fmt::format("{} = {}", target, to_text(source->code)));
  }
  session.execute(fmt::format("output result: {} = {}", to_string(value.type()), temporary_name(value)));
  if (outgrows_its_constants(session.recorder().graph())) return std::nullopt;
  return ir::evaluate(session.recorder().graph(), {})[0];
}

}  // namespace netrun::onnx
