#include "frontend/editor/queries.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "frontend/editor/text.h"
#include "frontend/library_files.h"
#include "frontend/operations/builtins.h"

namespace netrun::editor {
namespace {

using frontend::Lexeme;
using frontend::Value;

/// From the text that holds a layer's definition, which starts at the beginning of a line.
Explanation explain_definition(std::string_view text, std::size_t start) {
  std::size_t end = text.find('(', start);
  for (int depth = 0; end < text.size(); ++end) {
    depth += (text[end] == '(' ? 1 : 0) - (text[end] == ')' ? 1 : 0);
    if (depth == 0) break;
  }
  Explanation explanation{std::string(text.substr(start, end + 1 - start))};
  std::vector<std::string> above = split_lines(text.substr(0, start));
  for (above.pop_back(); !above.empty() && above.back().starts_with("# "); above.pop_back())
    explanation.comment.insert(0, above.back().substr(2) + '\n');
  return explanation;
}

Explanation explain_layer(const frontend::Layer& layer) {
  if (layer.file != nullptr) {
    const std::string& text = layer.file->source->text;
    std::size_t start = 0;
    for (int line = 1; line < layer.statement->at.line; ++line) start = text.find('\n', start) + 1;
    return explain_definition(
        text, start + offset_of(std::string_view(text).substr(start), layer.statement->at.column));
  }
  const std::string opening = fmt::format("\nlayer {}(", layer.definition().name.text);
  for (const EmbeddedFile& file : frontend::library_files()) {
    if (const std::size_t found = file.text.find(opening); found != std::string_view::npos)
      return explain_definition(file.text, found + 1);
  }
  throw std::logic_error("a layer of the library has no text");
}

std::string explain_scope(const frontend::Scope& scope) {
  const Tensors& tensors = scope.weights->tensors();
  const auto found = tensors.find(scope.path);
  if (found == tensors.end()) return scope.path.empty() ? "weights" : fmt::format("weights {:?}", scope.path);
  return fmt::format("weights {:?}: {}{}", scope.path, to_string(found->second.type()),
                     found->second.shape());
}

void add_lines(Explanation& all, const Sightings& sightings, std::string_view prefix) {
  for (const Value& value : sightings.values) {
    const Explanation one = explain(value);
    all.code += fmt::format("{}{}\n", prefix, one.code);
    all.comment += one.comment;
  }
  if (sightings.has_more) all.code += fmt::format("{}...\n", prefix);
}

/// What the name evaluated to, or else the library's meaning, as in a layer that nothing calls.
Sightings meanings_of(const Analysis& analysis, std::size_t name) {
  for (const Sightings* seen : {&analysis.bound_to(name), &analysis.values_of(name)}) {
    if (!seen->values.empty()) return *seen;
  }
  const Lexeme& word = analysis.code()[name];
  if (analysis.is_member(name) || analysis.bindings().definitions.contains({word.at.line, word.at.column}))
    return {};
  const bool is_called = (name > 0 && analysis.code()[name - 1].text == "|>") ||
                         (name + 1 < analysis.code().size() && analysis.code()[name + 1].text == "(");
  const Value* global = is_called ? frontend::find_global(word.text) : nullptr;
  return global != nullptr ? Sightings{{*global}} : Sightings{};
}

std::optional<Place> find_in_module(const frontend::Module& module, const std::string& name) {
  for (const frontend::syntax::Statement& statement : module.file->statements) {
    const auto* constant = std::get_if<frontend::syntax::Constant>(&statement.form);
    if (constant != nullptr && constant->name.text == name) return Place{module.file, constant->name.at};
  }
  return std::nullopt;
}

Position end_of(const Lexeme& lexeme) {
  return {lexeme.at.line, lexeme.at.column + count_code_points(lexeme.text)};
}

std::optional<Hint> hint_for(const Analysis& analysis, std::size_t name) {
  const std::span after = std::span(analysis.code()).subspan(name + 1);
  const frontend::Values& values = analysis.bound_to(name).values;
  if (values.empty() || !values[0].is<frontend::TensorValue>() || after.empty()) return std::nullopt;
  const std::string text = to_text(values[0]) + (values.size() > 1 ? " …" : "");
  if (after[0].text == ":") {
    const bool lacks_shape = after.size() > 2 && after[1].kind == Lexeme::Kind::name && after[2].text != "[";
    return lacks_shape ? std::optional(Hint{end_of(after[1]), text.substr(text.find('['))}) : std::nullopt;
  }
  const auto last = after[0].text == "[" ? std::ranges::find(after, "=", &Lexeme::text) : after.begin();
  return Hint{end_of(analysis.code()[name + (last - after.begin())]), ": " + text};
}

}  // namespace

Explanation explain(const Value& value) {
  if (const auto* layer = value.as<frontend::Layer>()) return explain_layer(*layer);
  if (const auto* builtin = value.as<const frontend::Builtin*>()) {
    const std::string parameters = fmt::to_string(fmt::join((*builtin)->parameters, ", "));
    return {fmt::format("layer {}({})", (*builtin)->name, parameters.empty() ? "..." : parameters)};
  }
  if (const auto* scope = value.as<frontend::Scope>()) return {explain_scope(*scope)};
  // This cuts a long list short.
  if (value.is<frontend::List>() || value.is<std::string>()) return {describe(value)};
  return {to_text(value)};
}

Explanation hover(const Analysis& analysis, Position at) {
  Explanation explanation;
  const std::optional<std::size_t> name = analysis.word_at(at);
  if (!name) return explanation;
  add_lines(explanation, meanings_of(analysis, *name), "");
  add_lines(explanation, analysis.results_of(*name), "-> ");
  return explanation;
}

std::optional<Place> find_definition(const Analysis& analysis, Position at) {
  const std::optional<std::size_t> name = analysis.word_at(at);
  if (!name) return std::nullopt;
  const Lexeme& word = analysis.code()[*name];
  // A call skips the bindings that are not layers, which only the evaluation can tell.
  for (const Value& value : analysis.values_of(*name).values) {
    const auto* builtin = value.as<const frontend::Builtin*>();
    if (builtin != nullptr && (*builtin)->name == word.text) return std::nullopt;
    const auto* layer = value.as<frontend::Layer>();
    if (layer == nullptr || layer->definition().name.text != word.text) continue;
    return layer->file != nullptr ? std::optional(Place{layer->file, layer->definition().name.at})
                                  : std::nullopt;
  }
  for (const Value& owner : analysis.owners_of(*name).values) {
    if (const auto* module = owner.as<frontend::Module>()) return find_in_module(*module, word.text);
  }
  const auto found = analysis.bindings().definitions.find({word.at.line, word.at.column});
  return found != analysis.bindings().definitions.end() ? std::optional(found->second) : std::nullopt;
}

std::vector<Hint> shape_hints(const Analysis& analysis) {
  std::vector<Hint> hints;
  bool in_parameters = false;
  for (std::size_t i = 0; i < analysis.code().size(); ++i) {
    const Lexeme& lexeme = analysis.code()[i];
    if (lexeme.starts_statement) in_parameters = lexeme.text == "layer" || lexeme.text == "plugin";
    if (in_parameters || lexeme.kind != Lexeme::Kind::name) continue;
    if (std::optional<Hint> hint = hint_for(analysis, i)) hints.push_back(std::move(*hint));
  }
  return hints;
}

}  // namespace netrun::editor
