#include "ir/plugin/fields.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <netrun/error.h>

#include <algorithm>
#include <cmath>

namespace netrun::ir {
namespace {

template <class T>
Tensor tensor_of(Type type, const std::vector<T>& items) {
  Tensor tensor(type, {std::ssize(items)});
  std::ranges::copy(items, tensor.elements<T>().begin());
  return tensor;
}

/// In i64, f64 or bool; nothing for text.
std::optional<Tensor> numbers_of(const Field& field, const Dims& dimensions) {
  const auto integers = [&](const Shape& shape) { return tensor_of(Type::i64, values(shape, dimensions)); };
  if (const auto* truth = std::get_if<bool>(&field)) return tensor_of(Type::boolean, std::vector{*truth});
  if (const auto* extent = std::get_if<Extent>(&field)) return integers({*extent});
  if (const auto* shape = std::get_if<Shape>(&field)) return integers(*shape);
  if (const auto* number = std::get_if<double>(&field)) return tensor_of(Type::f64, std::vector{*number});
  if (const auto* numbers = std::get_if<std::vector<double>>(&field)) return tensor_of(Type::f64, *numbers);
  return std::nullopt;
}

/// Floats may round, but not overflow or become integers. Integers must stay what they are.
bool fits(const Tensor& numbers, Type type) {
  if (numbers.type() == Type::f64 && !is_float(type)) return false;
  const Tensor before = numbers.to(Type::f64);
  const Tensor after = numbers.to(type).to(Type::f64);
  return std::ranges::equal(before.elements<double>(), after.elements<double>(), [&](double a, double b) {
    return is_float(type) ? std::isfinite(a) == std::isfinite(b) : a == b;
  });
}

std::string kind_of(const PluginField& field) {
  if (!field.type) return "a string";
  return fmt::format("{} {}", field.is_list ? "a list of" : "one", to_string(*field.type));
}

}  // namespace

NetrunFields FieldSource::interface() {
  return {this,
          [](void* host, const char* name, std::int32_t type, std::int32_t is_list,
             std::size_t* count) -> const void* {
            auto& source = *static_cast<FieldSource*>(host);
            try {
              if (type < netrun_text || type > netrun_bool) throw Error("its type is unknown");
              const auto wanted = type == netrun_text ? std::nullopt : std::optional(static_cast<Type>(type));
              return source.read({name, wanted, is_list != 0}, *count);
            } catch (const Error& error) {
              source.misfit_ =
                  fmt::format("cannot read its field '{}': {}", name, error.diagnostics().front().message);
              return nullptr;
            }
          }};
}

const void* FieldSource::read(const PluginField& wanted, std::size_t& count) {
  declared_.push_back(wanted);
  const auto given = fields_.find(wanted.name);
  if (given == fields_.end()) return nullptr;
  const Field& field = given->second;
  if (const auto* text = std::get_if<std::string>(&field); text != nullptr && !wanted.type) {
    count = text->size();
    return text->data();
  }
  const bool is_list =
      std::holds_alternative<Shape>(field) || std::holds_alternative<std::vector<double>>(field);
  const std::optional<Tensor> numbers = numbers_of(field, dimensions_);
  if (!numbers || !wanted.type || is_list != wanted.is_list || !fits(*numbers, *wanted.type))
    throw Error(fmt::format("the argument must fit in {}", kind_of(wanted)));
  count = numbers->size();
  // Null would mean that an empty list was not given.
  return count == 0 ? static_cast<const void*>(this)
                    : converted_.emplace_back(numbers->to(*wanted.type)).data();
}

std::optional<std::string> FieldSource::problem() const {
  if (misfit_) return misfit_;
  std::vector<std::string> names;
  for (const PluginField& field : declared_) names.push_back(field.name);
  for (const auto& [name, field] : fields_) {
    if (std::ranges::count(names, name) > 0) continue;
    return fmt::format("has no field '{}'; {}", name,
                       names.empty() ? "it has none" : fmt::format("it has {}", fmt::join(names, ", ")));
  }
  return std::nullopt;
}

}  // namespace netrun::ir
