#include <algorithm>
#include <charconv>

#include "frontend/parser/antlr.h"
#include "ir/limits.h"

namespace netrun::frontend {
namespace {

using P = grammar::NetParser;
using syntax::Expression;
using Kind = Expression::Kind;
using Context = antlr4::ParserRuleContext;

syntax::Position start_of(const Context* context) { return position_of(context->start); }

template <class... Children>
Expression node(Kind kind, syntax::Position at, std::string text = {}, Children&&... children) {
  Expression result{.kind = kind, .at = at, .text = std::move(text)};
  (result.children.push_back(std::forward<Children>(children)), ...);
  return result;
}

syntax::Name name_of(Context* context) { return {context->getText(), start_of(context)}; }

Expression variable(Context* name) { return node(Kind::name, start_of(name), name->getText()); }

Expression starred_if(const antlr4::Token* star, Expression operand) {
  return star != nullptr ? node(Kind::star, position_of(star), {}, std::move(operand)) : std::move(operand);
}

std::string source_of(const Context* first, const Context* last) {
  return first->start->getInputStream()->getText(
      antlr4::misc::Interval(first->start->getStartIndex(), last->stop->getStopIndex()));
}

/// The operand of a pipe that has an operator outside any brackets has these children; null otherwise.
Context* outer_operator(P::OperationContext* context) {
  return dynamic_cast<P::OperandContext*>(context) == nullptr ? context : nullptr;
}

Context* outer_operator(P::ConditionalContext* context) {
  return context->conditional() != nullptr ? context : outer_operator(context->operation(0));
}

class Converter {
 public:
  explicit Converter(const SyntaxReporter& report) : report_(report) {}

  syntax::Block block(const std::vector<P::StatementContext*>& statements) {
    syntax::Block result;
    for (P::StatementContext* context : statements) {
      P::DeclarationContext* declared = context->declaration();
      Context* inner = declared != nullptr ? static_cast<Context*>(declared) : context->action();
      result.push_back({.form = declared != nullptr ? declaration(declared) : action(context->action()),
                        .at = start_of(context),
                        .declares = declared != nullptr ? declared->start->getText() : ""});
      for (auto* attribute : inner->getRuleContexts<P::AttributeContext>()) {
        result.back().attributes.push_back(
            {{attribute->name()->getText(), start_of(attribute)}, arguments(attribute->arguments())});
      }
    }
    return result;
  }

  Expression expression(P::ExpressionContext* context) {
    return pipe(context->conditional(), &Converter::conditional);
  }

 private:
  template <class Stage>
  Expression pipe(const std::vector<Stage*>& stages, Expression (Converter::*convert)(Stage*)) {
    Expression result = (this->*convert)(stages[0]);
    if (stages.size() == 1 || !check_pipe(stages)) return result;
    for (std::size_t i = 1; i < stages.size(); ++i) {
      Expression stage = (this->*convert)(stages[i]);
      if (stage.kind == Kind::name || stage.kind == Kind::member) {
        stage = node(Kind::call, stage.at, {}, std::move(stage));
      }
      if (stage.kind != Kind::call) {
        report_(start_of(stages[i]), failure(message::pipe_target));
        break;
      }
      stage.children.insert(stage.children.begin() + 1, std::move(result));
      result = std::move(stage);
    }
    return result;
  }

  syntax::Statement::Form declaration(P::DeclarationContext* context) {
    if (auto* c = dynamic_cast<P::ConstantContext*>(context)) {
      return syntax::Constant{name_of(c->name()), expression(c->expression())};
    }
    if (auto* c = dynamic_cast<P::DimensionContext*>(context)) {
      return syntax::Dimension{name_of(c->name()), operation(c->operation(0)), operation(c->operation(1))};
    }
    if (auto* c = dynamic_cast<P::InputContext*>(context)) {
      return syntax::Input{name_of(c->name()), pattern(c->pattern())};
    }
    if (auto* c = dynamic_cast<P::OutputContext*>(context)) {
      return syntax::Output{name_of(c->name()), pattern(c->pattern()), expression(c->expression())};
    }
    if (auto* c = dynamic_cast<P::WeightsContext*>(context)) {
      return syntax::Weights{name_of(c->name()), expression(c->expression())};
    }
    if (auto* c = dynamic_cast<P::PrecisionContext*>(context)) return syntax::Precision{name_of(c->name())};
    if (auto* c = dynamic_cast<P::ImportFileContext*>(context)) {
      const Expression path = string(c->STRING()->getSymbol());
      syntax::Import result{{path.text, path.at}};
      if (c->name() != nullptr) result.alias = name_of(c->name());
      return result;
    }
    if (auto* c = dynamic_cast<P::LayerContext*>(context)) return layer(c);
    return plugin(dynamic_cast<P::PluginContext&>(*context));
  }

  /// `taken` are names that they must not repeat.
  std::vector<syntax::Parameter> parameters(const std::vector<P::ParameterContext*>& contexts,
                                            const std::vector<syntax::Parameter>& taken = {}) {
    std::set<std::string> names;
    for (const syntax::Parameter& parameter : taken) names.insert(parameter.name.text);
    std::vector<syntax::Parameter> result;
    for (P::ParameterContext* parameter : contexts) {
      const syntax::Name name = name_of(parameter->name());
      if (!names.insert(name.text).second) report_(name.at, failure(message::repeated_parameter, name.text));
      result.push_back({name, pattern(parameter->pattern()), optional(parameter->expression())});
    }
    return result;
  }

  syntax::Layer plugin(P::PluginContext& context) {
    syntax::Layer result{name_of(context.name()), parameters(context.parameters()->parameter())};
    result.results = parameters(context.parameter(), result.parameters);
    for (const syntax::Parameter& output : result.results) {
      if (output.fallback) report_(output.fallback->at, failure(message::result_default));
    }
    if (context.pluginBody() == nullptr) return result;
    result.body = block(context.pluginBody()->statement());
    std::size_t statements = 0;
    for (antlr4::tree::ParseTree* child : context.pluginBody()->children) {
      if (dynamic_cast<P::StatementContext*>(child) != nullptr) ++statements;
      if (auto* c = dynamic_cast<P::KernelContext*>(child)) {
        Expression text = string(c->STRING()->getSymbol());
        text.at.column += c->STRING()->getText().starts_with(R"(""")") ? 3 : 1;
        result.kernels.push_back({start_of(c), arguments(c->arguments()), {text.text, text.at}, statements});
      }
    }
    return result;
  }

  syntax::Layer layer(P::LayerContext* context) {
    syntax::Layer result{name_of(context->name()), parameters(context->parameters()->parameter())};
    if (context->block() != nullptr) {
      result.body = block(context->block()->statement());
    } else {
      result.body.push_back(
          {syntax::Return{expressions(context->expressions())}, start_of(context->expressions())});
    }
    return result;
  }

  syntax::Pattern pattern(P::PatternContext* context) {
    syntax::Pattern result;
    if (context != nullptr && context->name() != nullptr) result.type = variable(context->name());
    if (context != nullptr && context->list() != nullptr) result.shape = list(context->list());
    return result;
  }

  syntax::Statement::Form action(P::ActionContext* context) {
    if (auto* c = dynamic_cast<P::AssignmentContext*>(context)) {
      return syntax::Assignment{targets(c->targets()), expressions(c->expressions())};
    }
    if (auto* c = dynamic_cast<P::UpdateContext*>(context)) {
      std::string op = c->UPDATE()->getText();
      op.pop_back();
      return syntax::Assignment{variable(c->name()),
                                node(Kind::binary, position_of(c->UPDATE()->getSymbol()), op,
                                     variable(c->name()), expression(c->expression()))};
    }
    if (auto* c = dynamic_cast<P::FormulaContext*>(context)) {
      return syntax::Formula{name_of(c->name()), indices(c->indices()), expression(c->expression())};
    }
    if (auto* c = dynamic_cast<P::IfElseContext*>(context)) return branch(c->branch());
    if (auto* c = dynamic_cast<P::ForLoopContext*>(context)) {
      return syntax::For{targets(c->targets()), expressions(c->expressions()), optional(c->expression()),
                         block(c->block()->statement())};
    }
    if (auto* c = dynamic_cast<P::WhileLoopContext*>(context)) {
      return syntax::While{expression(c->expression()), block(c->block()->statement())};
    }
    if (auto* c = dynamic_cast<P::AssertionContext*>(context)) {
      return syntax::Assert{expression(c->expression(0)), optional(c->expression(1))};
    }
    return syntax::Return{expressions(dynamic_cast<P::ResultContext&>(*context).expressions())};
  }

  syntax::If branch(P::BranchContext* context) {
    syntax::If result{expression(context->expression()), block(context->block(0)->statement())};
    if (context->branch() != nullptr)
      result.otherwise.push_back({branch(context->branch()), start_of(context->branch())});
    if (context->block(1) != nullptr) result.otherwise = block(context->block(1)->statement());
    return result;
  }

  Expression targets(P::TargetsContext* context, bool bracketed = false) {
    Expression result = node(Kind::list, start_of(context));
    for (P::TargetContext* target : context->target()) {
      result.children.push_back(target->name() != nullptr ? starred_if(target->star, variable(target->name()))
                                                          : targets(target->targets(), true));
    }
    const bool single = !bracketed && result.children.size() == 1 && result.children[0].kind != Kind::star;
    return single ? std::move(result.children[0]) : std::move(result);
  }

  std::vector<Expression> indices(P::IndicesContext* context) {
    std::vector<Expression> result;
    if (context == nullptr) return result;
    for (P::IndexContext* item : context->index()) {
      Expression index = node(Kind::index, start_of(item->name()), item->name()->getText());
      if (item->operation() != nullptr) index.children.push_back(operation(item->operation()));
      result.push_back(starred_if(item->star, std::move(index)));
    }
    return result;
  }

  std::optional<Expression> optional(P::ExpressionContext* context) {
    return context != nullptr ? std::optional(expression(context)) : std::nullopt;
  }

  Expression expressions(P::ExpressionsContext* context) {
    Expression result = node(Kind::list, start_of(context));
    for (P::ExpressionContext* item : context->expression()) result.children.push_back(expression(item));
    return result.children.size() == 1 ? std::move(result.children[0]) : std::move(result);
  }

  template <class Stage>
  bool check_pipe(const std::vector<Stage*>& stages) {
    if (!is_shallow(stages.size(), stages[0])) return false;
    for (std::size_t i = 0; i < stages.size(); ++i) {
      Context* outer = outer_operator(stages[i]);
      if (outer == nullptr) continue;
      Failure problem = failure(message::pipe_meets_operator);
      auto* first = dynamic_cast<Context*>(outer->children.front());
      auto* last = dynamic_cast<Context*>(outer->children.back());
      const std::string whole = source_of(outer, outer);
      if (i == 0) {
        const std::string operand = source_of(last, last);
        problem.hint =
            fmt::format("write '({0}) |> {1}' or '{2}({3} |> {1})'", whole, source_of(stages[1], stages[1]),
                        whole.substr(0, whole.size() - operand.size()), operand);
      } else if (first != nullptr) {
        problem.hint = fmt::format("write '({}){}'", source_of(stages[0], first),
                                   whole.substr(source_of(first, first).size()));
      }
      report_(start_of(stages[std::max<std::size_t>(i, 1)]), problem);
      return false;
    }
    return true;
  }

  /// A chain of `links` operators, pipes or suffixes makes a tree that deep without any brackets.
  bool is_shallow(std::size_t links, const Context* context) {
    if (depth_ + links <= limits::nesting) return true;
    if (!std::exchange(too_deep_, true))
      report_(start_of(context), failure(message::too_deep, limits::nesting));
    return false;
  }

  Expression conditional(P::ConditionalContext* context) {
    Expression value = operation(context->operation(0));
    if (context->conditional() == nullptr) return value;
    return node(Kind::conditional, start_of(context->operation(1)), {}, operation(context->operation(1)),
                std::move(value), conditional(context->conditional()));
  }

  Expression operation(P::OperationContext* context) {
    // The middle of a chain of comparisons is converted twice, so chains within chains double at each level.
    if (++operations_ == limits::tokens)
      report_(start_of(context), failure(message::past_limit, "this file", limits::tokens, "tokens"));
    if (operations_ >= limits::tokens || !is_shallow(1, context)) return {};
    ++depth_;
    Expression result = shallow_operation(context);
    --depth_;
    return result;
  }

  Expression shallow_operation(P::OperationContext* context) {
    if (auto* c = dynamic_cast<P::OperandContext*>(context)) return primary(c->primary());
    if (auto* c = dynamic_cast<P::UnaryContext*>(context)) {
      return node(Kind::unary, start_of(c), c->op->getText(), operation(c->operation()));
    }
    if (auto* c = dynamic_cast<P::BinaryContext*>(context)) {
      const std::string op = c->op->getText();
      return node(op == "and" || op == "or" ? Kind::logical : Kind::binary, position_of(c->op), op,
                  operation(c->operation(0)), operation(c->operation(1)));
    }
    return comparison(dynamic_cast<P::ComparisonContext&>(*context));
  }

  /// `a < b < c` is `a < b and b < c`.
  Expression comparison(P::ComparisonContext& context) {
    auto* chained = dynamic_cast<P::ComparisonContext*>(context.operation(0));
    std::string op;
    for (auto* word : context.comparator()->children) op += (op.empty() ? "" : " ") + word->getText();
    const syntax::Position at = start_of(context.comparator());
    Expression last = node(Kind::binary, at, op,
                           operation(chained != nullptr ? chained->operation(1) : context.operation(0)),
                           operation(context.operation(1)));
    return chained != nullptr ? node(Kind::logical, at, "and", operation(chained), std::move(last))
                              : std::move(last);
  }

  Expression primary(P::PrimaryContext* context) {
    Expression result = atom(context->atom());
    const std::vector<P::SuffixContext*> suffixes = context->suffix();
    if (!is_shallow(suffixes.size(), context)) return result;
    for (P::SuffixContext* suffix : suffixes) {
      if (auto* c = dynamic_cast<P::CallContext*>(suffix)) {
        result = call(std::move(result), c);
      } else if (auto* c = dynamic_cast<P::SubscriptsContext*>(suffix)) {
        result = node(Kind::subscript, start_of(context), {}, std::move(result));
        for (P::SubscriptContext* item : c->subscript()) result.children.push_back(subscript(item));
        // NumPy reads `x[(0, 1)]` as `x[0, 1]`, but a tuple is a list here.
        if (result.children.size() == 2 && result.children[1].kind == Kind::list &&
            c->subscript(0)->start->getText() == "(")
          report_(start_of(c->subscript(0)), failure(message::tuple_subscript));
      } else {
        result = node(Kind::member, start_of(context), suffix->stop->getText(), std::move(result));
      }
    }
    return result;
  }

  Expression subscript(P::SubscriptContext* context) {
    if (context->ellipsis != nullptr) return node(Kind::ellipsis, start_of(context));
    Expression first = context->element() != nullptr ? element(context->element()) : Expression{};
    P::SliceContext* slice = context->slice();
    if (slice == nullptr) return first;
    return node(Kind::slice, start_of(context), {}, std::move(first),
                optional(slice->upper).value_or(Expression{}), optional(slice->step).value_or(Expression{}));
  }

  Expression call(Expression callee, P::CallContext* context) {
    std::vector<Expression> given = arguments(context->arguments());
    const syntax::Position at = callee.at;
    const bool one_argument = given.size() == 1 && given[0].kind != Kind::keyword;
    if (context->indices() != nullptr) {
      static const std::set<std::string> reductions{"sum", "mean", "max", "min", "prod", "any", "all"};
      if (!one_argument || callee.kind != Kind::name || !reductions.contains(callee.text)) {
        report_(at, failure(message::reduction_form));
      }
      Expression result = node(Kind::reduction, at, callee.text, std::move(given[0]));
      for (Expression& index : indices(context->indices())) result.children.push_back(std::move(index));
      return result;
    }
    if (context->clauses() != nullptr) {
      if (!one_argument) report_(start_of(context->clauses()), failure(message::lone_generator));
      given[0] = comprehension(std::move(given[0]), context->clauses());
    }
    given.insert(given.begin(), std::move(callee));
    return {.kind = Kind::call, .at = at, .children = std::move(given)};
  }

  std::vector<Expression> arguments(P::ArgumentsContext* context) {
    std::vector<Expression> result;
    if (context == nullptr) return result;
    for (P::ArgumentContext* item : context->argument()) {
      if (item->name() != nullptr) {
        result.push_back(
            node(Kind::keyword, start_of(item), item->name()->getText(), expression(item->expression())));
        continue;
      }
      if (!result.empty() && result.back().kind == Kind::keyword) {
        report_(start_of(item), failure(message::positional_after_keyword));
      }
      result.push_back(element(item->element()));
    }
    return result;
  }

  Expression element(P::ElementContext* context) {
    return starred_if(context->star, expression(context->expression()));
  }

  Expression elements(const std::vector<P::ElementContext*>& items, const Context* brackets) {
    Expression result = node(Kind::list, start_of(brackets));
    for (P::ElementContext* item : items) result.children.push_back(element(item));
    return result;
  }

  Expression list(P::ListContext* context) {
    if (context->clauses() == nullptr) return elements(context->element(), context);
    return comprehension(element(context->element(0)), context->clauses());
  }

  Expression comprehension(Expression item, P::ClausesContext* clauses) {
    Expression result = node(Kind::comprehension, item.at, {}, std::move(item));
    if (!is_shallow(clauses->children.size(), clauses)) return result;
    for (auto* child : clauses->children) {
      if (auto* c = dynamic_cast<P::ForClauseContext*>(child)) {
        result.children.push_back(node(Kind::for_clause, start_of(c), {}, targets(c->targets()),
                                       pipe(c->operation(), &Converter::operation)));
      } else if (auto* c = dynamic_cast<P::IfClauseContext*>(child)) {
        result.children.push_back(node(Kind::if_clause, start_of(c), {}, operation(c->operation())));
      }
    }
    return result;
  }

  Expression atom(P::AtomContext* context) {
    if (context->name() != nullptr) return variable(context->name());
    if (context->list() != nullptr) return list(context->list());
    if (P::GroupContext* group = context->group()) {
      Expression items = elements(group->element(), group);
      return items.children.size() == 1 && group->comma == nullptr ? std::move(items.children[0])
                                                                   : std::move(items);
    }
    if (context->STRING() != nullptr) return string(context->start);
    if (context->word == nullptr) return number(context->start);
    const std::string word = context->word->getText();
    return {.kind = word == "none" ? Kind::none : Kind::boolean,
            .at = start_of(context),
            .integer = word == "true" ? 1 : 0};
  }

  Expression number(const antlr4::Token* token) {
    std::string digits = token->getText();
    std::erase(digits, '_');
    Expression result = node(token->getType() == P::INTEGER ? Kind::integer : Kind::real, position_of(token));
    const char* end = digits.data() + digits.size();
    const std::from_chars_result parsed = result.kind == Kind::integer
                                              ? std::from_chars(digits.data(), end, result.integer)
                                              : std::from_chars(digits.data(), end, result.real);
    if (parsed.ec != std::errc{}) report_(result.at, failure(message::large_number, token->getText()));
    return result;
  }

  /// A string in triple quotes is taken as it stands.
  Expression string(const antlr4::Token* token) {
    const std::string text = token->getText();
    Expression result = node(Kind::string, position_of(token));
    if (text.starts_with(R"(""")")) {
      result.text = text.substr(3, text.size() - 6);
      return result;
    }
    for (std::size_t i = 1; i + 1 < text.size(); ++i) {
      if (text[i] != '\\') {
        result.text += text[i];
      } else if (const std::size_t escape = std::string_view("nt\"\\").find(text[++i]);
                 escape != std::string::npos) {
        result.text += "\n\t\"\\"[escape];
      } else {
        std::size_t end = i + 1;
        while ((text[end] & 0xc0) == 0x80) ++end;
        report_(result.at, failure(message::unknown_escape, text.substr(i, end - i)));
      }
    }
    return result;
  }

  const SyntaxReporter& report_;
  std::size_t depth_ = 0;
  bool too_deep_ = false;
  std::size_t operations_ = 0;
};

}  // namespace

syntax::Block to_syntax(P::ScriptContext* script, const SyntaxReporter& report) {
  return Converter(report).block(script->statement());
}

Expression to_syntax(P::SettingContext* setting, const SyntaxReporter& report) {
  return Converter(report).expression(setting->expression());
}

}  // namespace netrun::frontend
