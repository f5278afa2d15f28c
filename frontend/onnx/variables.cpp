#include <fmt/format.h>

#include "frontend/onnx/names.h"
#include "frontend/onnx/statements.h"

namespace netrun::onnx {
namespace {

/// The position of the last statement that reads each value; beyond them all for what the end needs.
std::map<Value, std::size_t> last_uses(const Script& script, const std::vector<Statement>& statements) {
  std::map<Value, std::size_t> last;
  for (std::size_t i = 0; i < statements.size(); ++i)
    for_each_value(statements[i].code, [&](const Value& value) { last[value] = i; });
  for (const Script::Port& output : script.outputs) last[output.value] = statements.size();
  for (const Script::Assertion& assertion : script.assertions) last[assertion.condition] = statements.size();
  return last;
}

/// A body that rebinds a name carries it. Extents are used where no value shows it, and a weight that a body
/// shares is read ahead of it.
bool needs_own_name(const Value& value) {
  const Definition::Kind kind = value->kind;
  return value->region != 0 || (kind != Definition::Kind::computed && kind != Definition::Kind::item);
}

/// Without the count that an exporter puts after an operator's name, as in `relu_12`.
std::string without_count(const std::string& name) {
  const std::size_t underscore = name.rfind('_');
  return underscore != std::string::npos && is_number(name.substr(underscore + 1))
             ? name.substr(0, underscore)
             : name;
}

}  // namespace

std::string stem_for_scope(const std::string& scope) {
  const std::vector<std::string> parts = path_parts(scope);
  std::string stem;
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    stem = snake_case(*part) + (stem.empty() ? "" : '_' + stem);
    if (identifier(stem) == stem && !is_builtin(stem) && stem != "self") return stem;
  }
  return "x";
}

std::string stem_for(const Value& value) {
  if (value->kind == Definition::Kind::extent) return "count";
  if (value->kind == Definition::Kind::setting) return "max_extent";
  if (!value->scope.empty() && value->kind != Definition::Kind::variable &&
      value->kind != Definition::Kind::weight)
    return stem_for_scope(value->scope);
  const bool is_made_up = value->name.find("::") != std::string::npos || value->name.starts_with('/');
  return is_made_up ? "x" : stem_for_scope(without_count(value->name));
}

std::map<Value, std::string> name_variables(const Script& script, const std::vector<Statement>& statements) {
  std::map<Value, std::string> names;
  for (const Script::Port& input : script.inputs) names[input.value] = input.variable;
  const std::map<Value, std::size_t> last = last_uses(script, statements);

  std::map<std::string, std::size_t> needed_until;
  const auto name = [&](const Value& value, const std::string& stem, std::size_t position) {
    const bool is_alone = needs_own_name(value);
    std::string candidate = stem;
    const auto is_taken = [&] {
      const auto holder = needed_until.find(candidate);
      return script.names.contains(candidate) ||
             (holder != needed_until.end() && (is_alone || holder->second > position));
    };
    for (int count = 2; is_taken(); ++count) candidate = fmt::format("{}_{}", stem, count);
    needed_until[candidate] = is_alone ? SIZE_MAX : last.contains(value) ? last.at(value) : position + 1;
    names[value] = candidate;
  };
  for (std::size_t i = 0; i < statements.size(); ++i) {
    const Statement& statement = statements[i];
    if (statement.value->items.empty()) name(statement.value, statement.stem, i);
    for (const Value& item : statement.value->items) {
      if (last.contains(item)) name(item, stem_for(item), i);
    }
  }
  return names;
}

}  // namespace netrun::onnx
