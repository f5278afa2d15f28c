#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "frontend/syntax.h"

namespace netrun::frontend {

/// A piece of a script's text. Together they hold all of it but the spaces.
struct Lexeme {
  enum class Kind : std::uint8_t { name, keyword, literal, symbol, comment, newline };

  Kind kind = Kind::symbol;
  std::string text;
  syntax::Position at;
  bool starts_statement = false;

  bool opens() const { return text == "(" || text == "[" || text == "{"; }
  bool closes() const { return text == ")" || text == "]" || text == "}"; }
  /// Whether a `[` after it is a subscript, and a `-` a subtraction.
  bool ends_operand() const {
    return kind == Kind::name || kind == Kind::literal || text == ")" || text == "]";
  }
};

/// Not `true`, `false` or `none`, which stand where names do, nor a declaration word.
bool is_keyword(const std::string& word);

/// Takes any text that has been through `io::clean_text`, with or without errors. Declaration words, and
/// keywords after a dot, count as names.
std::vector<Lexeme> split_lexemes(const std::string& text);

}  // namespace netrun::frontend
