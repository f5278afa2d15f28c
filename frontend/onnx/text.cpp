#include "frontend/onnx/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "frontend/onnx/definition.h"

namespace netrun::onnx {
namespace {

using Kind = Code::Kind;

constexpr std::size_t line_width = 110;

/// How tightly an expression binds.
enum Level : std::uint8_t {
  loosest,
  comparison,
  bit_or,
  bit_xor,
  bit_and,
  shift,
  sum,
  product,
  sign,
  power,
  atom
};

Level level_of_operator(const std::string& op) {
  static const std::map<std::string, Level> levels{
      {"==", comparison}, {"!=", comparison}, {"<", comparison}, {"<=", comparison}, {">", comparison},
      {">=", comparison}, {"|", bit_or},      {"^", bit_xor},    {"&", bit_and},     {"<<", shift},
      {">>", shift},      {"+", sum},         {"-", sum},        {"*", product},     {"/", product},
      {"//", product},    {"%", product},     {"**", power}};
  return levels.contains(op) ? levels.at(op) : loosest;
}

Level level_of(const Code& code) {
  if (code.kind == Kind::binary) return level_of_operator(code.text);
  if (code.kind == Kind::unary) return code.text == "not" ? loosest : sign;
  if (code.kind == Kind::real) return code.text.starts_with('-') ? sign : atom;
  if (code.kind != Kind::integer) return atom;
  const std::string text = ir::to_string(code.extent);
  return text.find(' ') != std::string::npos ? sum : text.starts_with('-') ? sign : atom;
}

std::string spell(const Code& code);

std::string spell_operand(const Code& code, int least) {
  return level_of(code) < least ? '(' + spell(code) + ')' : spell(code);
}

std::string spell_all(std::span<const Code> codes) {
  std::vector<std::string> texts;
  for (const Code& code : codes) texts.push_back(spell(code));
  return fmt::format("{}", fmt::join(texts, ", "));
}

std::string spell_binary(const Code& code) {
  // Comparisons would chain, and a power groups to the right.
  const Level level = level_of(code);
  const bool groups_left = level != loosest && level != comparison && level != power;
  return fmt::format("{} {} {}", spell_operand(code.parts[0], groups_left ? level : level + 1), code.text,
                     spell_operand(code.parts[1], level + 1));
}

std::string spell_slice(const Code& code) {
  const auto end = [&](int part) { return code.parts[part].is_none() ? "" : spell(code.parts[part]); };
  return end(0) + ':' + end(1) + (code.parts[2].is_none() ? "" : ':' + end(2));
}

std::string spell(const Code& code) {
  const std::span parts(code.parts);
  switch (code.kind) {
    case Kind::none:
      return "none";
    case Kind::word:
    case Kind::real:
      return code.text;
    case Kind::integer:
      return ir::to_string(code.extent);
    case Kind::value:
      return code.value->kind == Definition::Kind::literal ? spell(code.value->code)
                                                           : temporary_name(code.value);
    case Kind::list:
      return '[' + spell_all(parts) + ']';
    case Kind::call:
      return code.text + '(' + spell_all(parts) + ')';
    case Kind::named:
      return code.text + " = " + spell(parts[0]);
    case Kind::unary:
      return code.text + (code.text == "not" ? " " : "") + spell_operand(parts[0], power);
    case Kind::binary:
      return spell_binary(code);
    case Kind::subscript:
      return spell_operand(parts[0], atom) + '[' + spell_all(parts.subspan(1)) + ']';
    case Kind::slice:
      return spell_slice(code);
  }
  return {};
}

/// An operator's result stays inside its call's parentheses, where it would need some of its own in a pipe.
std::string spell_pipe(const Code& code) {
  if (!is_pipe_stage(code) || level_of(code.parts[0]) != atom) return spell(code);
  const std::span rest = std::span(code.parts).subspan(1);
  return spell_pipe(code.parts[0]) + " |> " + code.text + (rest.empty() ? "" : '(' + spell_all(rest) + ')');
}

/// A space where a line may end. Those of a lower rank are better.
struct Break {
  std::size_t at = 0;
  int rank = 0;
  /// What the formatter aligns the next line with: the inside of a bracket, or a first pipe. 0 for nothing.
  std::size_t anchor = 0;
};

std::vector<Break> find_breaks(const std::string& text) {
  std::vector<Break> breaks;
  std::vector<std::size_t> brackets;
  std::size_t first_pipe = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (in_string && c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    if (c == '(' || c == '[') brackets.push_back(i + 1);
    if (c == ')' || c == ']') brackets.pop_back();
    if (c != ' ') continue;
    const auto depth = static_cast<int>(brackets.size());
    const std::size_t inside = depth > 0 ? brackets.back() : 0;
    const std::string next = text.substr(i + 1, text.find(' ', i + 1) - i - 1);
    if (depth == 0 && text[i - 1] == '=' && text[i - 2] == ' ' && text.size() - i + 2 <= line_width) {
      breaks.push_back({i, 1});
    } else if (next == "|>" || (text[i - 1] == ',' && depth > 0)) {
      breaks.push_back({i, 2 * depth, depth > 0 ? inside : first_pipe});
      if (depth == 0 && first_pipe == 0) first_pipe = i + 1;
    } else if (level_of_operator(next) != loosest) {
      breaks.push_back({i, (2 * depth) + 1, inside});
    }
  }
  return breaks;
}

}  // namespace

std::string to_text(const Code& code) { return chain_length(code) > 1 ? spell_pipe(code) : spell(code); }

std::string temporary_name(const Value& value) { return fmt::format("_{}", value->id); }

bool is_pipe_stage(const Code& code) {
  static const std::set<std::string> symmetric{"where", "maximum", "minimum", "attention", "param", "arange"};
  if (code.kind != Kind::call || code.parts.empty() || symmetric.contains(code.text)) return false;
  const Code& first = code.parts[0];
  return first.kind != Kind::list && first.kind != Kind::named && first.kind != Kind::integer &&
         first.kind != Kind::real && !first.text.starts_with('"');
}

int chain_length(const Code& code) {
  if (code.kind != Kind::call || code.text == "param") return 0;
  return 1 + (is_pipe_stage(code) ? chain_length(code.parts[0]) : 0);
}

std::string wrap(const std::string& statement, const std::string& indent) {
  const std::vector<Break> breaks = find_breaks(statement);
  std::string lines;
  std::string margin = indent;
  std::vector<std::size_t> columns;
  std::size_t start = 0;
  while (margin.size() + statement.size() - start > line_width) {
    std::optional<Break> best;
    for (const Break& candidate : breaks) {
      if (candidate.at <= start) continue;
      const bool fits = margin.size() + candidate.at - start <= line_width;
      if (!best || (fits && candidate.rank <= best->rank)) best = candidate;
    }
    if (!best) break;
    lines += margin + statement.substr(start, best->at - start) + '\n';
    while (columns.size() <= best->at) columns.push_back(margin.size() + columns.size() - start);
    start = best->at + 1;
    margin = best->anchor > 0 ? std::string(columns[best->anchor], ' ') : indent + "  ";
  }
  return lines + margin + statement.substr(start) + '\n';
}

}  // namespace netrun::onnx
