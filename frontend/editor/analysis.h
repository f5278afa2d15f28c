#pragma once

#include <optional>
#include <span>
#include <tuple>

#include "frontend/editor/bindings.h"
#include "frontend/parser/lexemes.h"

namespace netrun::editor {

/// The different values that one place in a script took, in order. Only the first few are kept.
struct Sightings {
  frontend::Values values;
  bool has_more = false;

  void add(const frontend::Value& value);
};

/// One evaluation of a script, and what was seen on the way. Names are given by their position in `code()`.
class Analysis : frontend::Watcher {
 public:
  /// `text` has been through `io::clean_text`.
  Analysis(const std::string& text, const std::filesystem::path& path);

  const frontend::File& file() const { return interpreter_.files().front(); }
  /// Without comments and newlines.
  const std::vector<frontend::Lexeme>& code() const { return code_; }
  const Bindings& bindings() const { return bindings_; }
  std::vector<Diagnostic> diagnostics() const;

  /// The name or the string that a position is in, or just behind.
  std::optional<std::size_t> word_at(Position at) const;
  bool is_member(std::size_t name) const { return name > 0 && code_[name - 1].text == "."; }

  /// What the name, with all before it in a chain such as `w.layer[0].conv`, evaluated to.
  const Sightings& values_of(std::size_t name) const { return find(name, Role::value); }
  /// What the part of its chain before the dot evaluated to.
  const Sightings& owners_of(std::size_t name) const { return find(name, Role::owner); }
  /// What a call of it gave.
  const Sightings& results_of(std::size_t name) const { return find(name, Role::result); }
  /// What was bound to it, by a statement or as a parameter.
  const Sightings& bound_to(std::size_t name) const { return find(name, Role::bound); }

 private:
  enum class Role : std::uint8_t { value, owner, result, bound };
  /// The line and column where a chain starts, and its number of members: the syntax tree has no other
  /// place for a member.
  using Key = std::tuple<int, int, int, Role>;

  void evaluated(const frontend::File& in, const frontend::syntax::Expression& expression,
                 const frontend::Value& value) override;
  void executed(const frontend::File& in, const frontend::syntax::Statement& statement,
                const Variables& after) override;
  void entered(const frontend::File& in, const frontend::syntax::Layer& layer,
               const Variables& parameters) override;

  void note_bound(const std::string& name, Position at, const Variables& variables);
  void note_targets(const frontend::syntax::Expression& targets, const Variables& variables);
  const Sightings& find(std::size_t name, Role role) const;

  std::vector<frontend::Lexeme> code_;
  std::map<Key, Sightings> seen_;
  /// A member's owner is evaluated just before it.
  frontend::Value latest_;
  frontend::Options options_;
  frontend::Interpreter interpreter_;
  Bindings bindings_;
};

}  // namespace netrun::editor
