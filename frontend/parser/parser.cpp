#include "frontend/parser/parser.h"

#include <NetLexer.h>

#include "frontend/parser/antlr.h"
#include "frontend/parser/lexemes.h"
#include "ir/limits.h"

namespace netrun::frontend {
namespace {

using antlr4::Token;
using grammar::NetParser;

std::string describe(const Token& token) {
  if (token.getText() == "\n") return "the end of the line";
  if (token.getText() == "<EOF>") return "the end of the file";
  if (token.getType() == NetParser::STRING) return "a string";
  return fmt::format("'{}'", token.getText());
}

/// Empty if there are too many possibilities to be of help.
std::string describe(const antlr4::misc::IntervalSet& expected, const antlr4::dfa::Vocabulary& vocabulary) {
  const auto has = [&](std::size_t type) { return expected.contains(type); };
  if (has(NetParser::INTEGER)) return "a value";
  if (has(NetParser::NAME)) return has(NetParser::END) ? "" : "a name";
  if (expected.size() != 1 || has(Token::EOF)) return {};
  if (has(NetParser::END)) return "the end of the statement";
  if (has(NetParser::STRING)) return "a string";
  return vocabulary.getDisplayName(expected.getSingleElement());
}

/// For the habits that people bring from Python.
std::string hint_for(const Token& found, const Token* previous) {
  const std::string text = found.getText();
  const std::string before = previous != nullptr ? previous->getText() : "";
  if (text == ":") return "a block is written in braces: 'if c { ... }'";
  if (text == "@" && found.getCharPositionInLine() == 0)
    return "an attribute follows its statement, indented";
  if (text == "@" || before == "@") return "a matrix product is 'matmul(a, b)'";
  if (text == "elif") return "write 'else if'";
  if (found.getType() == NetParser::FLOAT && text[0] == '.')
    return "a numbered scope is written 'w.layer[0]'";
  if (before == ".") return "a float has a digit after its point";
  if (before == "def") return "a function is a layer: 'layer f(x) { ... }'";
  if (previous == nullptr || found.getType() != NetParser::NAME) return {};
  return suggest(before, {"const", "input", "output", "weights", "precision", "layer", "plugin", "return"});
}

/// Reports one error for each faulty statement, and resumes after it.
class StatementRecovery : public antlr4::DefaultErrorStrategy {
 public:
  explicit StatementRecovery(const SyntaxReporter& report) : report_(report) {}

  void sync(antlr4::Parser* /*parser*/) override {}
  Token* recoverInline(antlr4::Parser* parser) override { throw antlr4::InputMismatchException(parser); }

  void reportError(antlr4::Parser* parser, const antlr4::RecognitionException& error) override {
    if (std::exchange(unwinding_, true)) return;
    antlr4::TokenStream& tokens = *parser->getTokenStream();
    const Token* found = error.getOffendingToken();
    const antlr4::ParserRuleContext* context = parser->getContext();
    // ANTLR finds no alternative for a statement as soon as it sees that nothing is being assigned.
    const bool undecided = context->getRuleIndex() == NetParser::RuleAction && context->children.empty();
    const bool in_targets = context->getRuleIndex() == NetParser::RuleStatement && context->children.empty();
    const Token* previous = found->getTokenIndex() > 0 ? tokens.get(found->getTokenIndex() - 1) : nullptr;

    if (const Token* start = statement_start(context); start != nullptr && is_bare(tokens, *start)) {
      const std::string word = start->getText();
      const bool jumps = word == "break" || word == "continue";
      return report_(position_of(start),
                     jumps ? failure(message::no_jumps, word) : failure(message::bare_expression));
    }
    if (in_formula_head(context) && found->getText() != "=" && !found->getText().starts_with('\n')) {
      return report_(position_of(found), failure(message::element_assignment));
    }
    const bool at_choice = undecided || in_targets || context->getRuleIndex() == NetParser::RuleScript;
    const auto* choice = dynamic_cast<const antlr4::NoViableAltException*>(&error);
    const bool looked_ahead = choice != nullptr && choice->getStartToken() != found;
    const std::string expected =
        at_choice || looked_ahead ? "" : describe(error.getExpectedTokens(), parser->getVocabulary());
    Failure problem = expected.empty() ? failure(message::unexpected_token, describe(*found))
                                       : failure(message::expected_token, expected, describe(*found));
    problem.hint = hint_for(*found, previous);
    report_(position_of(found), problem);
  }

  void recover(antlr4::Parser* parser, std::exception_ptr error) override {
    const antlr4::ParserRuleContext* context = parser->getContext();
    if (context->parent == nullptr) return;
    if (context->getRuleIndex() != NetParser::RuleStatement) std::rethrow_exception(error);
    antlr4::TokenStream& tokens = *parser->getTokenStream();
    tokens.seek(statement_end(tokens, *context->start) + 1);
    unwinding_ = false;
  }

 private:
  static const Token* statement_start(const antlr4::ParserRuleContext* context) {
    while (context != nullptr && context->getRuleIndex() != NetParser::RuleStatement)
      context = parent_of(context);
    return context != nullptr ? context->start : nullptr;
  }

  static const antlr4::ParserRuleContext* parent_of(const antlr4::ParserRuleContext* context) {
    return dynamic_cast<const antlr4::ParserRuleContext*>(context->parent);
  }

  /// The position of the END of the statement that begins with `start`.
  static std::size_t statement_end(antlr4::TokenStream& tokens, const Token& start) {
    std::size_t i = start.getTokenIndex();
    for (int depth = 0; depth > 0 || tokens.get(i)->getType() != NetParser::END; ++i) {
      if (tokens.get(i)->getType() == NetParser::END) continue;
      if (tokens.get(i)->getText() == "{") ++depth;
      if (tokens.get(i)->getText() == "}") --depth;
    }
    return i;
  }

  /// Whether a statement starts like an expression and assigns nothing.
  static bool is_bare(antlr4::TokenStream& tokens, const Token& start) {
    if (start.getType() != NetParser::NAME) return false;
    if (tokens.get(start.getTokenIndex() + 1)->getType() == NetParser::NAME) return false;
    int depth = 0;
    for (std::size_t i = start.getTokenIndex(), end = statement_end(tokens, start); i < end; ++i) {
      const std::string text = tokens.get(i)->getText();
      if (text == "(") ++depth;
      if (text == ")") --depth;
      if (depth == 0 && (text == "=" || text == "{" || tokens.get(i)->getType() == NetParser::UPDATE))
        return false;
    }
    return true;
  }

  /// Whether the parser is between the brackets of `y[...] =`, and not inside an index's extent.
  static bool in_formula_head(const antlr4::ParserRuleContext* context) {
    if (dynamic_cast<const NetParser::FormulaContext*>(context) == nullptr) return false;
    for (antlr4::tree::ParseTree* child : context->children) {
      if (child->getText() == "]") return false;
    }
    return true;
  }

  const SyntaxReporter& report_;
  bool unwinding_ = false;
};

struct TooDeep {
  syntax::Position at;
};

/// Stops before the text's nesting can exhaust the stack.
class BoundedParser : public NetParser {
 public:
  using NetParser::NetParser;

  void enterRule(antlr4::ParserRuleContext* context, std::size_t state, std::size_t rule) override {
    check(context);
    NetParser::enterRule(context, state, rule);
  }

  void enterRecursionRule(antlr4::ParserRuleContext* context, std::size_t state, std::size_t rule,
                          int precedence) override {
    check(context);
    NetParser::enterRecursionRule(context, state, rule, precedence);
  }

 private:
  void check(antlr4::ParserRuleContext* context) {
    if (context->depth() > limits::nesting) throw TooDeep{position_of(getCurrentToken())};
  }
};

template <class Context>
auto parse_rule(const std::string& text, Context* (NetParser::*rule)(), const SyntaxReporter& reporter)
    -> std::optional<decltype(to_syntax(static_cast<Context*>(nullptr), reporter))> {
  bool failed = false;
  const SyntaxReporter report = [&](syntax::Position at, const Failure& failure) {
    failed = true;
    reporter(at, failure);
  };

  antlr4::ANTLRInputStream input(text);
  grammar::NetLexer lexer(&input);
  lexer.removeErrorListeners();
  Tokens filtered = read_tokens(lexer, report);
  if (failed) return std::nullopt;

  antlr4::ListTokenSource source(std::move(filtered));
  antlr4::CommonTokenStream tokens(&source);
  tokens.fill();
  BoundedParser parser(&tokens);
  parser.removeErrorListeners();
  parser.setErrorHandler(std::make_shared<StatementRecovery>(report));
  parser.getInterpreter<antlr4::atn::ParserATNSimulator>()->setPredictionMode(
      antlr4::atn::PredictionMode::SLL);
  try {
    Context* tree = (parser.*rule)();
    if (failed) return std::nullopt;
    auto result = to_syntax(tree, report);
    if (!failed) return result;
  } catch (const TooDeep& error) {
    report(error.at, failure(message::too_deep, limits::nesting));
  }
  return std::nullopt;
}

/// The offsets of the tokens that statements begin with.
std::set<std::size_t> find_statement_starts(grammar::NetLexer& lexer) {
  std::set<std::size_t> starts;
  bool is_next = true;
  for (const auto& token : read_tokens(lexer, [](syntax::Position, const Failure&) {})) {
    if (is_next) starts.insert(token->getStartIndex());
    is_next = token->getType() == NetParser::END || token->getText() == "{";
  }
  return starts;
}

Lexeme::Kind kind_of(const Token& token, bool follows_dot) {
  const std::size_t type = token.getType();
  const std::string text = token.getText();
  if (text == "\n") return Lexeme::Kind::newline;
  if (type == NetParser::INTEGER || type == NetParser::FLOAT || type == NetParser::STRING)
    return Lexeme::Kind::literal;
  if (std::isalpha(static_cast<unsigned char>(text[0])) == 0 && text[0] != '_') return Lexeme::Kind::symbol;
  return is_keyword(text) && !follows_dot ? Lexeme::Kind::keyword : Lexeme::Kind::name;
}

}  // namespace

std::optional<syntax::Block> parse(const std::shared_ptr<const ir::Source>& source,
                                   Diagnostics& diagnostics) {
  return parse_rule(source->text, &NetParser::script, [&](syntax::Position at, const Failure& failure) {
    diagnostics.error({.source = source, .line = at.line, .column = at.column}, failure);
  });
}

std::optional<syntax::Expression> parse_setting(const std::string& text) {
  return parse_rule(text, &NetParser::setting, [](syntax::Position, const Failure&) {});
}

bool is_keyword(const std::string& word) {
  static const std::set<std::string> keywords{"if",     "else",   "for", "in", "is", "while",
                                              "assert", "return", "and", "or", "not"};
  return keywords.contains(word);
}

std::vector<Lexeme> split_lexemes(const std::string& text) {
  antlr4::ANTLRInputStream input(text);
  grammar::NetLexer lexer(&input);
  lexer.removeErrorListeners();
  const std::set<std::size_t> starts = find_statement_starts(lexer);
  lexer.reset();

  std::vector<Lexeme> lexemes;
  bool follows_dot = false;
  for (std::size_t done = 0;;) {
    const std::unique_ptr<Token> token = lexer.nextToken();
    const std::size_t start = token->getStartIndex();
    // The lexer skips spaces and comments, and a comment runs up to the next token.
    const std::string gap = start > done ? input.getText(antlr4::misc::Interval(done, start - 1)) : "";
    if (const std::size_t hash = gap.find('#'); hash != std::string::npos) {
      syntax::Position at = position_of(token.get());
      at.column -= static_cast<int>(start - done - hash);
      lexemes.push_back(
          {Lexeme::Kind::comment, gap.substr(hash, gap.find_last_not_of(" \t") + 1 - hash), at});
    }
    if (token->getType() == Token::EOF) return lexemes;
    lexemes.push_back(
        {kind_of(*token, follows_dot), token->getText(), position_of(token.get()), starts.contains(start)});
    if (token->getText() != "\n") follows_dot = token->getText() == ".";
    done = token->getStopIndex() + 1;
  }
}

}  // namespace netrun::frontend
