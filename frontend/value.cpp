#include "frontend/value.h"

#include <algorithm>
#include <array>

#include "ir/limits.h"

namespace netrun::frontend {
namespace {

constexpr std::size_t max_described = 100;

void append_text(std::string& text, const Value& value, std::size_t limit) {
  const List* list = value.as<List>();
  if (list == nullptr) {
    text += value.is<std::string>() ? fmt::format("\"{}\"", to_text(value)) : to_text(value);
    return;
  }
  text += '[';
  for (const Value& item : list->items()) {
    if (&item != list->items().data()) text += ", ";
    if (text.size() > limit) {
      text += "...";
      break;
    }
    append_text(text, item, limit);
  }
  text += ']';
}

std::string quoted_text(const Value& value, std::size_t limit) {
  std::string text;
  append_text(text, value, limit);
  return text;
}

std::string_view noun(const Value& value) {
  if (const auto* extent = value.as<ir::Extent>())
    return extent->constant() ? "the integer" : "the run-time extent";
  if (value.is<double>()) return "the float";
  if (value.is<std::string>()) return "the string";
  if (value.is<List>()) return "the list";
  if (value.is<Type>()) return "the type";
  if (value.is<Format>()) return "the format";
  if (value.is<PadMode>()) return "the padding mode";
  if (value.is<Layer>() || value.is<const Builtin*>()) return "the layer";
  if (value.is<Scope>()) return "the weight scope";
  if (value.is<TensorValue>()) return "a tensor";
  return {};
}

/// The elements of a shape tensor of this rank, or null. Any other integer tensor is refused.
const ir::Shape* contents_of(const Value& value, std::size_t rank) {
  const TensorValue* tensor = value.as<TensorValue>();
  if (tensor == nullptr || !is_integer(tensor->type)) return nullptr;
  if (!tensor->contents) {
    fail(failure(message::extent_from_data, describe(value)),
         "'extent(count, limit)' waits for one integer of the run; an input with '@values(min, max)' need "
         "not");
  }
  return tensor->shape.size() == rank ? &*tensor->contents : nullptr;
}

}  // namespace

std::string_view to_string(PadMode mode) {
  constexpr std::array names{"explicit_round_down", "explicit_round_up", "same_upper",
                             "same_lower",          "caffe_round_down",  "caffe_round_up"};
  return names.at(static_cast<std::size_t>(mode));
}

List::List(Values items) : items_(std::make_shared<const Values>(std::move(items))) {
  for (const Value& item : *items_) {
    if (const List* inner = item.as<List>()) depth_ = std::max(depth_, inner->depth_ + 1);
    bulk_ += bulk_of(item);
  }
  if (depth_ > limits::list_depth) fail(message::past_limit, "this list", limits::list_depth, "levels");
  check_length(bulk_);
}

std::size_t bulk_of(const Value& value) {
  if (const auto* list = value.as<List>()) return 1 + list->bulk();
  std::size_t bytes = 0;
  if (const auto* text = value.as<std::string>()) bytes = text->size();
  if (const auto* scope = value.as<Scope>()) bytes = scope->path.size();
  if (const auto* tensor = value.as<TensorValue>()) bytes = tensor->shape.size() * sizeof(ir::Extent);
  return 1 + (bytes / sizeof(Value));
}

void check_length(std::size_t length) {
  if (length > limits::length) fail(message::past_limit, "the length of the result", limits::length, "items");
}

void check_axes(const ir::Shape& shape) {
  if (shape.size() > limits::axes) fail(message::past_limit, "this shape", limits::axes, "axes");
}

void check_extents(const Value& value) {
  const auto check = [](const ir::Extent& extent) {
    if (extent.parts() > limits::extent_parts)
      fail(message::past_limit, "this extent", limits::extent_parts, "symbols and operations");
  };
  if (const auto* extent = value.as<ir::Extent>()) check(*extent);
  if (const auto* tensor = value.as<TensorValue>()) std::ranges::for_each(tensor->shape, check);
}

void check_storable(Type type, const ir::Shape& shape) {
  check_axes(shape);
  auto bytes = static_cast<double>(size_of(type));
  for (const ir::Extent& extent : shape)
    bytes *= static_cast<double>(std::max<std::int64_t>(extent.bounds().min, 0));
  if (bytes > static_cast<double>(limits::tensor_bytes))
    fail(message::past_limit, describe(TensorValue{.type = type, .shape = shape}), limits::tensor_bytes,
         "bytes");
}

bool any_poison(const Values& values) {
  return std::any_of(values.begin(), values.end(), [](const Value& value) { return value.is<Poison>(); });
}

Value to_list(const ir::Shape& shape) { return List(Values(shape.begin(), shape.end())); }

std::string describe(const Value& value) {
  const std::string text = quoted_text(value, max_described);
  return noun(value).empty() ? text : fmt::format("{} {}", noun(value), text);
}

std::string to_text(const Value& value) {
  if (const auto* truth = value.as<bool>()) return *truth ? "true" : "false";
  if (const auto* extent = value.as<ir::Extent>()) return ir::to_string(*extent);
  if (const auto* real = value.as<double>()) {
    const std::string digits = fmt::format("{}", *real);
    return digits.find_first_not_of("-0123456789") == std::string::npos ? digits + ".0" : digits;
  }
  if (const auto* text = value.as<std::string>()) return *text;
  if (value.is<List>()) return quoted_text(value, limits::length);
  if (const auto* type = value.as<Type>()) return std::string(to_string(*type));
  if (const auto* format = value.as<Format>()) return std::string(to_string(*format));
  if (const auto* mode = value.as<PadMode>()) return std::string(to_string(*mode));
  if (const auto* layer = value.as<Layer>()) return layer->definition().name.text;
  if (const auto* builtin = value.as<const Builtin*>()) return (*builtin)->name;
  if (const auto* scope = value.as<Scope>()) return fmt::format("'{}'", scope->path);
  if (value.is<Module>()) return "an imported file";
  if (const auto* tensor = value.as<TensorValue>()) {
    return fmt::format("{}{}", to_string(tensor->type), ir::to_string(tensor->shape));
  }
  if (const auto* scalar = value.as<Scalar>())
    return fmt::format("a run-time {}", to_string(scalar->expr->type));
  return "none";
}

void fail_kind(std::string_view what, std::string_view kind, const Value& value) {
  fail(failure(message::wrong_value, what, kind, describe(value)),
       value.is<Scope>() && kind == "a tensor" ? "'param(scope, shape)' reads a weight" : "");
}

const ir::Extent& as_extent(const Value& value, std::string_view what) {
  if (const ir::Shape* contents = contents_of(value, 0)) return contents->front();
  if (!value.is<ir::Extent>()) fail_kind(what, "an integer", value);
  return *value.as<ir::Extent>();
}

std::int64_t as_integer(const Value& value, std::string_view what) {
  const auto* extent = value.as<ir::Extent>();
  if (extent == nullptr || !extent->constant()) fail_kind(what, "a build-time integer", value);
  return extent->value();
}

const std::string& as_string(const Value& value, std::string_view what) {
  if (!value.is<std::string>()) fail_kind(what, "a string", value);
  return *value.as<std::string>();
}

const Values& as_list(const Value& value, std::string_view what) {
  if (!value.is<List>()) fail_kind(what, "a list", value);
  return value.as<List>()->items();
}

ir::Shape as_shape(const Value& value, std::string_view what) {
  if (const ir::Shape* contents = contents_of(value, 1)) return *contents;
  ir::Shape shape;
  for (const Value& item : as_list(value, what))
    shape.push_back(as_extent(item, fmt::format("each extent of {}", what)));
  return shape;
}

Type as_type(const Value& value, std::string_view what) {
  if (!value.is<Type>()) fail_kind(what, "a type such as f32", value);
  return *value.as<Type>();
}

std::optional<double> number_of(const Value& value) {
  if (const auto* real = value.as<double>()) return *real;
  if (const auto* truth = value.as<bool>()) return *truth ? 1 : 0;
  const auto* extent = value.as<ir::Extent>();
  if (extent != nullptr && extent->constant()) return static_cast<double>(extent->value());
  return std::nullopt;
}

std::optional<bool> truth_of(const Value& value) {
  if (const auto* extent = value.as<ir::Extent>()) {
    if (ir::provably_less(0, *extent) || ir::provably_less(*extent, 0)) return true;
    return extent->constant() ? std::optional(false) : std::nullopt;
  }
  if (const auto number = number_of(value)) return *number != 0;
  if (const auto* text = value.as<std::string>()) return !text->empty();
  if (const auto* list = value.as<List>()) return !list->items().empty();
  if (value.is<TensorValue>() || value.is<Scalar>()) return std::nullopt;
  if (value.is<Scope>())
    fail(failure(message::wrong_value, "a condition", "true or false", describe(value)),
         "'has(scope)' tests for a weight");
  return !value.is<None>();
}

}  // namespace netrun::frontend
