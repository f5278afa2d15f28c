#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

// The syntax tree of a script.

namespace netrun::frontend::syntax {

/// Both count from 1; columns count code points.
struct Position {
  int line = 0;
  int column = 0;
};

struct Name {
  std::string text;
  Position at;
};

/// Each kind's comment gives its `children`.
struct Expression {
  enum class Kind : std::uint8_t {
    none,           //
    boolean,        // `integer` is 0 or 1
    integer,        //
    real,           //
    string,         // `text`
    name,           // `text`
    list,           // the elements; also a tuple, or the targets of an assignment
    star,           // the list that `*` spreads, or the name or index that collects one
    comprehension,  // the element, then the clauses
    for_clause,     // the targets, the list
    if_clause,      // the condition
    unary,          // the operand of `text`
    binary,         // the operands of `text`
    logical,        // the operands of `and` or `or`, which is in `text`
    conditional,    // the condition, the value if true, the value if false
    member,         // what `.text` follows
    subscript,      // what is subscripted, then the subscripts
    slice,          // start, stop and step, each `none` if left out
    ellipsis,       //
    call,           // the callee, then the arguments; a pipe is a call too
    keyword,        // the value of the argument that `text` names
    reduction,      // the body, then the indices; `text` is `sum`, `mean` and so on
    index,          // the extent of the index `text`, if it is given
  };

  Kind kind = Kind::none;
  Position at;
  std::string text;
  std::vector<Expression> children;
  std::int64_t integer = 0;
  double real = 0;
};

/// `T[n, c]`, `T` or `[n, c]`.
struct Pattern {
  std::optional<Expression> type;
  std::optional<Expression> shape;
};

struct Parameter {
  Name name;
  Pattern pattern;
  std::optional<Expression> fallback;
};

struct Attribute {
  Name name;
  std::vector<Expression> arguments;
};

struct Statement;
using Block = std::vector<Statement>;

struct Constant {
  Name name;
  Expression value;
};

struct Dimension {
  Name name;
  Expression low;
  Expression high;
};

struct Input {
  Name name;
  Pattern pattern;
};

struct Output {
  Name name;
  Pattern pattern;
  Expression value;
};

struct Weights {
  Name name;
  Expression source;
};

struct Precision {
  Name name;
};

struct Import {
  Name path;
  std::optional<Name> alias;
};

/// `cuda(arguments) "text"`.
struct Kernel {
  Position at;
  std::vector<Expression> arguments;
  /// Placed where the text itself starts.
  Name text;
  /// How much of the plugin's body comes before it.
  std::size_t statements_before = 0;
};

struct Layer {
  Name name;
  std::vector<Parameter> parameters;
  Block body;
  /// Only a plugin has these.
  std::vector<Parameter> results;
  std::vector<Kernel> kernels;
};

struct Assignment {
  Expression targets;
  Expression value;
};

struct Formula {
  Name name;
  std::vector<Expression> indices;
  Expression body;
};

struct If {
  Expression condition;
  Block then;
  Block otherwise;
};

struct For {
  Expression targets;
  Expression list;
  /// After `while`.
  std::optional<Expression> condition;
  Block body;
};

struct While {
  Expression condition;
  Block body;
};

struct Assert {
  Expression condition;
  std::optional<Expression> message;
};

struct Return {
  Expression value;
};

struct Statement {
  using Form = std::variant<Constant, Dimension, Input, Output, Weights, Precision, Import, Layer, Assignment,
                            Formula, If, For, While, Assert, Return>;

  Form form;
  Position at;
  /// The first word of a declaration, and empty for any other statement.
  std::string declares;
  std::vector<Attribute> attributes;
};

}  // namespace netrun::frontend::syntax
