#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "frontend/onnx/names.h"
#include "frontend/onnx/write/statements.h"

namespace netrun::onnx {
namespace {

/// The position of the last statement that reads each value; beyond them all for what the end needs.
std::map<Value, std::size_t> last_uses(const Script& script, const std::vector<Statement>& statements) {
  std::map<Value, std::size_t> last;
  std::set<Value> made_in_loop;
  for (std::size_t i = 0; i < statements.size(); ++i) {
    // What a loop takes from outside, its next round needs again.
    std::size_t end = i;
    while (end < statements.size() && statements[end].is_repeated) ++end;
    for_each_value(statements[i].code,
                   [&](const Value& value) { last[value] = made_in_loop.contains(value) ? i : end; });
    if (!statements[i].is_repeated) continue;
    made_in_loop.insert(statements[i].value);
    made_in_loop.insert(statements[i].value->items.begin(), statements[i].value->items.end());
  }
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
  for (const std::string& part : std::views::reverse(parts)) {
    stem = snake_case(part) + (stem.empty() ? "" : '_' + stem);
    if (identifier(stem) == stem && stem != "self") return is_builtin(stem) ? stem + "_out" : stem;
  }
  return "x";
}

std::string stem_for(const Value& value) {
  if (value->kind == Definition::Kind::extent) return "count";
  if (value->kind == Definition::Kind::setting) return "max_extent";
  if (!value->scope.empty() && value->kind != Definition::Kind::variable &&
      value->kind != Definition::Kind::weight)
    return stem_for_scope(value->scope);
  return is_made_up(value->name) ? "x" : stem_for_scope(without_count(value->name));
}

std::map<Extent, std::string> name_extents(Script& script) {
  constexpr std::size_t min_length = 16;
  std::map<Extent, int> counts;
  const auto is_measured = [&](const ir::Symbol& symbol) { return script.symbols.contains(symbol); };
  std::vector<Extent> repeated;
  const std::function<void(const Code&)> visit = [&](const Code& code) {
    const Extent& extent = code.extent;
    const bool is_long = !extent.constant() && ir::to_string(extent).find(" // ") != std::string::npos &&
                         ir::to_string(extent).size() >= min_length;
    if (is_long && std::ranges::none_of(extent.symbols(), is_measured) && ++counts[extent] == 2)
      repeated.push_back(extent);
    for (const Code& part : code.parts) visit(part);
  };
  const Usage usage(script);
  for (const Value& value : usage.values()) visit(value->code);
  std::map<Extent, std::string> names;
  for (const Extent& extent : repeated)
    names[extent] = claim_name(extent.symbols().begin()->name(), script.names);
  return names;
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
    if (statement.value->items.empty() && !names.contains(statement.value))
      name(statement.value, statement.stem, i);
    for (const Value& item : statement.value->items) {
      if (last.contains(item)) name(item, stem_for(item), i);
    }
  }
  return names;
}

}  // namespace netrun::onnx
