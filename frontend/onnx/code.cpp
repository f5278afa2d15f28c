#include "frontend/onnx/code.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "frontend/onnx/definition.h"
#include "frontend/onnx/names.h"

namespace netrun::onnx {
namespace {

using Kind = Code::Kind;

/// The fewest digits that give the number back.
template <class Real>
std::string spell_real(Real number) {
  if (std::isnan(number)) return "nan";
  std::string text = fmt::format("{}", number);
  if (text.find_first_of(".ei") == std::string::npos) return text + ".0";
  for (const std::string_view padded : {"e-0", "e+0"}) {
    if (const std::size_t at = text.find(padded); at != std::string::npos) text.erase(at + 2, 1);
  }
  return text;
}

}  // namespace

Type Value::type() const { return definition_->type; }
const Shape& Value::shape() const { return definition_->shape; }
const Tensor* Value::constant() const { return definition_->constant ? &*definition_->constant : nullptr; }
const std::optional<Shape>& Value::elements() const { return definition_->elements; }

Code::Code(bool truth) : kind(Kind::word), text(truth ? "true" : "false") {}
Code::Code(float real) : kind(Kind::real), text(spell_real(real)), number(real) {}
Code::Code(double real) : kind(Kind::real), text(spell_real(real)), number(real) {}
Code::Code(Type type) : kind(Kind::word), text(to_string(type)) {}

bool Code::operator==(const Code& other) const {
  return kind == other.kind && text == other.text && extent == other.extent && value == other.value &&
         parts == other.parts;
}

Code word(Word name) { return {Kind::word, name.text}; }

Code quoted(std::string_view text) {
  std::string literal = "\"";
  for (const char c : printable(text)) {
    if (c == '"' || c == '\\') literal += '\\';
    literal += c;
  }
  return {Kind::word, literal + '"'};
}

Code list(Codes items) { return {Kind::list, "", std::move(items)}; }

Code call(Word layer, Codes arguments) {
  const auto is_named = [](const Code& argument) { return argument.kind == Kind::named; };
  std::erase_if(arguments,
                [&](const Code& argument) { return is_named(argument) && argument.parts[0].is_none(); });
  const auto first_named = std::ranges::find_if(arguments, is_named);
  auto first_omitted = first_named;
  while (first_omitted != arguments.begin() && std::prev(first_omitted)->is_none()) --first_omitted;
  arguments.erase(first_omitted, first_named);
  return {Kind::call, layer.text, std::move(arguments)};
}

Code named(Word name, Code value, const Code& fallback) {
  return {Kind::named, name.text, {value == fallback ? Code() : std::move(value)}};
}

Code unary(Word op, Code a) { return {Kind::unary, op.text, {std::move(a)}}; }
Code binary(Word op, Code a, Code b) { return {Kind::binary, op.text, {std::move(a), std::move(b)}}; }
Code operator-(Code a) { return unary("-", std::move(a)); }
Code operator+(Code a, Code b) { return binary("+", std::move(a), std::move(b)); }
Code operator-(Code a, Code b) { return binary("-", std::move(a), std::move(b)); }
Code operator*(Code a, Code b) { return binary("*", std::move(a), std::move(b)); }
Code operator/(Code a, Code b) { return binary("/", std::move(a), std::move(b)); }

Code subscript(Code x, Codes items) {
  while (!items.empty() && items.back() == slice()) items.pop_back();
  if (items.empty()) return x;
  items.insert(items.begin(), std::move(x));
  return {Kind::subscript, "", std::move(items)};
}

Code slice(Code start, Code stop, Code step) {
  return {Kind::slice, "", {std::move(start), std::move(stop), std::move(step)}};
}

Code subscript_axis(Code x, std::int64_t axis, Code item) {
  Codes items(axis, slice());
  items.push_back(std::move(item));
  return subscript(std::move(x), std::move(items));
}

Code compact(const Integers& numbers) {
  const bool uniform = !numbers.empty() && std::ranges::count(numbers, numbers[0]) == std::ssize(numbers);
  return uniform ? Code(numbers[0]) : Code(numbers);
}

Code converted(const Value& value, Type type) {
  return value.type() == type ? Code(value) : call("cast", {value, type});
}

std::optional<Code> literal_of(const Value& value) {
  if (value->kind != Definition::Kind::literal || ir::volume(value.shape()) != 1) return std::nullopt;
  const Code* element = value->code.parts.data();
  while (element->kind == Kind::list) element = element->parts.data();
  return *element;
}

Code mentions_of(const Control& control) {
  Codes codes{control.counter, control.count, control.condition};
  const auto add = [&](const std::vector<Assignment>& assignments) {
    for (const Assignment& assignment : assignments)
      codes.push_back(list({assignment.targets, assignment.codes}));
  };
  add(control.starts);
  for (const Control::Body& body : control.bodies) add(body.results);
  return list(std::move(codes));
}

void for_each_value(const Code& code, const std::function<void(const Value&)>& visitor) {
  if (code.value) visitor(code.value);
  for (const Code& part : code.parts) for_each_value(part, visitor);
}

}  // namespace netrun::onnx
