#include "frontend/editor/analysis.h"

#include <algorithm>

#include "frontend/editor/text.h"

namespace netrun::editor {
namespace {

namespace syntax = frontend::syntax;
using frontend::File;
using frontend::Lexeme;
using frontend::Value;
using syntax::Expression;
using Kind = Expression::Kind;

constexpr std::size_t max_sightings = 8;

int count_members(const Expression& chain) {
  if (chain.kind != Kind::member && chain.kind != Kind::subscript && chain.kind != Kind::call) return 0;
  const Expression& owner = chain.children[0];
  const bool is_same_chain = owner.at.line == chain.at.line && owner.at.column == chain.at.column;
  return (chain.kind == Kind::member ? 1 : 0) + (is_same_chain ? count_members(owner) : 0);
}

/// The first lexeme of the operand that ends at `last`, not counting the members before it.
std::size_t skip_brackets(const std::vector<Lexeme>& code, std::size_t last) {
  int depth = 0;
  for (std::size_t i = last; i > 0; --i) {
    depth += (code[i].closes() ? 1 : 0) - (code[i].opens() ? 1 : 0);
    const bool is_suffix = code[i].opens() && !code[i].starts_statement && code[i - 1].ends_operand();
    if (depth == 0 && !is_suffix) return i;
  }
  return 0;
}

}  // namespace

void Sightings::add(const Value& value) {
  if (has_more || value.is<frontend::Poison>()) return;
  const std::string text = describe(value);
  if (std::ranges::any_of(values, [&](const Value& known) { return describe(known) == text; })) return;
  has_more = values.size() == max_sightings;
  if (!has_more) values.push_back(value);
}

Analysis::Analysis(const std::string& text, const std::filesystem::path& path)
    : code_(frontend::split_lexemes(text)), interpreter_(options_, frontend::Interpreter::Goal::graph, this) {
  std::erase_if(code_, [](const Lexeme& lexeme) {
    return lexeme.kind == Lexeme::Kind::comment || lexeme.kind == Lexeme::Kind::newline;
  });
  interpreter_.run(text, path);
  bindings_ = find_bindings(interpreter_.files());
}

std::vector<Diagnostic> Analysis::diagnostics() const {
  std::vector<Diagnostic> all = interpreter_.diagnostics().all();
  // A file without inputs may be meant for importing.
  if (std::ranges::count(file().statements, "input", &syntax::Statement::declares) == 0) {
    const std::string no_output = frontend::failure(frontend::message::no_output).message;
    std::erase_if(all, [&](const Diagnostic& diagnostic) { return diagnostic.message == no_output; });
  }
  return all;
}

std::optional<std::size_t> Analysis::word_at(Position at) const {
  const auto found = std::ranges::find_if(code_, [&](const Lexeme& lexeme) {
    const int offset = at.column - lexeme.at.column;
    return lexeme.at.line == at.line && offset >= 0 && offset <= count_code_points(lexeme.text) &&
           (lexeme.kind == Lexeme::Kind::name || lexeme.text.starts_with('"'));
  });
  return found != code_.end() ? std::optional<std::size_t>(found - code_.begin()) : std::nullopt;
}

void Analysis::evaluated(const File& in, const Expression& expression, const Value& value) {
  const Value before = std::exchange(latest_, value);
  if (&in != &file()) return;
  const auto note = [&](Role role, const Value& seen) {
    seen_[{expression.at.line, expression.at.column, count_members(expression), role}].add(seen);
  };
  if (expression.kind == Kind::name || expression.kind == Kind::member) note(Role::value, value);
  if (expression.kind == Kind::member) note(Role::owner, before);
  if (expression.kind == Kind::call) note(Role::result, value);
}

void Analysis::executed(const File& in, const syntax::Statement& statement, const Variables& after) {
  if (&in != &file()) return;
  const bool is_shared = std::holds_alternative<syntax::Constant>(statement.form) ||
                         std::holds_alternative<syntax::Dimension>(statement.form) ||
                         std::holds_alternative<syntax::Layer>(statement.form);
  const auto note = [&](const auto& form) {
    if constexpr (requires { form.name; })
      note_bound(form.name.text, form.name.at, is_shared ? in.declared : after);
  };
  std::visit(note, statement.form);
  if (const auto* assignment = std::get_if<syntax::Assignment>(&statement.form))
    note_targets(assignment->targets, after);
}

void Analysis::entered(const File& in, const syntax::Layer& layer, const Variables& parameters) {
  if (&in != &file()) return;
  for (const syntax::Parameter& parameter : layer.parameters)
    note_bound(parameter.name.text, parameter.name.at, parameters);
}

void Analysis::note_bound(const std::string& name, Position at, const Variables& variables) {
  if (const auto found = variables.find(name); found != variables.end())
    seen_[{at.line, at.column, 0, Role::bound}].add(found->second);
}

void Analysis::note_targets(const Expression& targets, const Variables& variables) {
  if (targets.kind == Kind::name) note_bound(targets.text, targets.at, variables);
  for (const Expression& target : targets.children) note_targets(target, variables);
}

const Sightings& Analysis::find(std::size_t name, Role role) const {
  static const Sightings none;
  int members = 0;
  for (; name > 1 && is_member(name); ++members) name = skip_brackets(code_, name - 2);
  const auto found = seen_.find({code_[name].at.line, code_[name].at.column, members, role});
  return found != seen_.end() ? found->second : none;
}

}  // namespace netrun::editor
