#pragma once

#include <NetParser.h>

#include <functional>
#include <memory>
#include <vector>

#include "frontend/diagnostics.h"
#include "frontend/syntax.h"

// The stages of parsing. Only their three files see ANTLR's types.

namespace netrun::frontend {

using Tokens = std::vector<std::unique_ptr<antlr4::Token>>;
using SyntaxReporter = std::function<void(syntax::Position, const Failure&)>;

inline syntax::Position position_of(const antlr4::Token* token) {
  return {static_cast<int>(token->getLine()), static_cast<int>(token->getCharPositionInLine()) + 1};
}

/// All tokens up to EOF, with exactly one END after each statement. Reports stray characters, and strings
/// and brackets that are not closed.
Tokens read_tokens(antlr4::TokenSource& lexer, const SyntaxReporter& report);

/// These also report the few rules of syntax that the grammar leaves open.
syntax::Block to_syntax(grammar::NetParser::ScriptContext* script, const SyntaxReporter& report);
syntax::Expression to_syntax(grammar::NetParser::SettingContext* setting, const SyntaxReporter& report);

}  // namespace netrun::frontend
