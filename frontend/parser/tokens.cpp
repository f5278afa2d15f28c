#include <algorithm>
#include <array>
#include <set>

#include "frontend/parser/antlr.h"
#include "ir/limits.h"

namespace netrun::frontend {
namespace {

using antlr4::Token;
using grammar::NetParser;

bool is_binary_operator(const std::string& text) {
  static const std::set<std::string> operators{"|>", "**", "*",  "/",  "//", "%",   "+",  "-",
                                               "<<", ">>", "&",  "^",  "|",  "<",   "<=", ">",
                                               ">=", "==", "!=", "in", "is", "and", "or", "->"};
  return operators.contains(text);
}

/// Whether the statement that the last of `tokens` is part of goes on past a newline.
bool wants_more(const Tokens& tokens) {
  if (tokens.size() > 1 && tokens[tokens.size() - 2]->getText() == ".") return false;
  const std::string text = tokens.back()->getText();
  return is_binary_operator(text) || tokens.back()->getType() == NetParser::UPDATE || text == "," ||
         text == "=" || text == "not" || text == "~" || text == "if" || text == "else";
}

bool continues_line(const Token& first) {
  const std::string text = first.getText();
  return is_binary_operator(text) || text == "{" || text == "else" ||
         (text == "@" && first.getCharPositionInLine() > 0);
}

bool has_curly_quote(std::string_view text) {
  const auto is_in_text = [&](std::string_view quote) { return text.find(quote) != std::string_view::npos; };
  return std::ranges::any_of(std::array{"\u201c", "\u201d", "\u2018", "\u2019"}, is_in_text);
}

Failure describe_stray(const std::string& character) {
  if (has_curly_quote(character)) return failure(message::curly_quote);
  if (character == "'") return failure(message::single_quote);
  if (character == "\u00a0" || character == "\u202f") return failure(message::odd_space, "a no-break space");
  if (character == "\u200b" || character == "\ufeff")
    return failure(message::odd_space, "a zero-width space");

  const auto lead = static_cast<unsigned char>(character[0]);
  unsigned code = character.size() == 1 ? lead : lead & (0x7fU >> character.size());
  for (std::size_t i = 1; i < character.size(); ++i) code = code << 6U | (character[i] & 0x3fU);
  Failure stray =
      failure(message::stray_character,
              code < 0x20 ? fmt::format("U+{:04X}", code) : fmt::format("'{}' (U+{:04X})", character, code));
  if (character == "!") stray.hint = "negation is 'not' for a truth value and '~' for a tensor";
  if (character == "\\") stray.hint = "a statement goes on by itself after an operator and inside brackets";
  return stray;
}

Failure describe_open_string(const std::string& text) {
  Failure open = failure(message::open_string);
  if (has_curly_quote(text)) open.hint = "a curly quote does not close it; use a straight double quote";
  return open;
}

/// Returns whether all tokens are sound. One report a line is enough, as quotes come in pairs.
bool check_characters(const Tokens& tokens, const SyntaxReporter& report) {
  std::size_t reported_line = 0;
  for (const auto& token : tokens) {
    const bool stray = token->getType() == NetParser::STRAY;
    if ((!stray && token->getType() != NetParser::OPEN_STRING) || token->getLine() == reported_line) continue;
    report(position_of(token.get()),
           stray ? describe_stray(token->getText()) : describe_open_string(token->getText()));
    reported_line = token->getLine();
  }
  return reported_line == 0;
}

/// Follows the brackets, and reports the first that has no partner.
class Brackets {
 public:
  explicit Brackets(const SyntaxReporter& report) : report_(report) {}

  bool hides_newlines() const { return !open_.empty() && open_.back().text != "{"; }

  void see(const Token& token) {
    const std::string text = token.getText();
    if (token.getType() == Token::EOF) {
      if (!open_.empty()) blame_opener();
    } else if (text == "(" || text == "[" || text == "{") {
      open_.push_back({text, position_of(&token)});
    } else if (text == ")" || text == "]" || text == "}") {
      close(text, position_of(&token));
    }
  }

 private:
  void close(const std::string& text, syntax::Position at) {
    const std::size_t kind = std::string_view(")]}").find(text);
    if (!open_.empty() && open_.back().text[0] == "([{"[kind]) {
      open_.pop_back();
    } else if (hides_newlines()) {
      blame_opener();
    } else {
      blame(at, failure(message::stray_bracket, text));
    }
  }

  void blame_opener() { blame(open_.back().at, failure(message::open_bracket, open_.back().text)); }

  void blame(syntax::Position at, const Failure& failure) {
    if (!std::exchange(failed_, true)) report_(at, failure);
  }

  const SyntaxReporter& report_;
  std::vector<syntax::Name> open_;
  bool failed_ = false;
};

void end_statement(Tokens& tokens, Token& place) {
  if (tokens.empty() || tokens.back()->getType() == NetParser::END || tokens.back()->getText() == "{") return;
  auto end = std::make_unique<antlr4::CommonToken>(&place);
  end->setType(NetParser::END);
  tokens.push_back(std::move(end));
}

}  // namespace

Tokens read_tokens(antlr4::TokenSource& lexer, const SyntaxReporter& report) {
  Tokens raw;
  while (raw.empty() || raw.back()->getType() != Token::EOF) {
    if (raw.size() > limits::tokens) {
      report(position_of(raw.back().get()),
             failure(message::past_limit, "this file", limits::tokens, "tokens"));
      return {};
    }
    raw.push_back(lexer.nextToken());
  }
  if (!check_characters(raw, report)) return {};

  Tokens tokens;
  Brackets brackets(report);
  Token* newline = nullptr;
  for (auto& token : raw) {
    if (token->getText() == "\n") {
      if (newline == nullptr && !brackets.hides_newlines()) newline = token.get();
      continue;
    }
    if (newline != nullptr && !tokens.empty() && !wants_more(tokens) && !continues_line(*token)) {
      end_statement(tokens, *newline);
    }
    newline = nullptr;
    const bool is_end = token->getType() == NetParser::END;
    if (is_end || token->getType() == Token::EOF || token->getText() == "}") end_statement(tokens, *token);
    brackets.see(*token);
    if (!is_end) tokens.push_back(std::move(token));
  }
  return tokens;
}

}  // namespace netrun::frontend
