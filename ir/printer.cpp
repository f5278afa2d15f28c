#include "ir/printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <set>
#include <unordered_map>

#include "ir/control.h"

namespace netrun::ir {
namespace {

/// Names symbols apart. They are made again in the order that they are bound, which fixes the order of terms.
class SymbolNames {
 public:
  explicit SymbolNames(bool by_position) : by_position_(by_position) {}

  std::string bind(const Symbol& symbol) {
    const std::string wanted = by_position_ ? fmt::format("s{}", taken_.size()) : symbol.name();
    std::string name = wanted;
    for (int copy = 2; !taken_.insert(name).second; ++copy) name = fmt::format("{}_{}", wanted, copy);
    renamed_.insert_or_assign(symbol, symbol.is_index()
                                          ? Symbol::index(name, symbol.extent().substitute(renamed_))
                                          : Symbol::dimension(name, symbol.range()));
    return name;
  }

  std::string text(const Extent& extent) const { return to_string(extent.substitute(renamed_)); }
  std::string text(const Shape& shape) const { return to_string(substitute(shape, renamed_)); }

 private:
  bool by_position_;
  std::set<std::string> taken_;
  Substitution renamed_;
};

/// Empty for an operation that is written as a call.
std::string_view infix_of(Op op) {
  static const std::map<Op, std::string_view> signs{
      {Op::add, "+"},           {Op::subtract, "-"},     {Op::multiply, "*"},    {Op::divide, "/"},
      {Op::floor_divide, "//"}, {Op::floor_modulo, "%"}, {Op::power, "**"},      {Op::bit_and, "&"},
      {Op::bit_or, "|"},        {Op::bit_xor, "^"},      {Op::shift_left, "<<"}, {Op::shift_right, ">>"},
      {Op::equal, "=="},        {Op::not_equal, "!="},   {Op::less, "<"},        {Op::less_equal, "<="}};
  const auto found = signs.find(op);
  return found == signs.end() ? "" : found->second;
}

std::string literal_text(const ExprNode& node) {
  if (node.type == Type::boolean) return node.number != 0 ? "true" : "false";
  const std::string number = compute_type(node.type) == Type::f32
                                 ? fmt::format("{}", static_cast<float>(node.number))
                                 : fmt::format("{}", node.number);
  return fmt::format("{}({})", to_string(node.type), number);
}

/// Parts with equal text are one part, so the result does not depend on which nodes happen to be shared.
class ExprPrinter {
 public:
  ExprPrinter(SymbolNames names, std::span<const std::string> operands)
      : names_(std::move(names)), operands_(operands) {}

  std::string print(const Expr& root) {
    const std::string text = text_of(number(root), false);
    return definitions_.empty() ? text : fmt::format("{} where {}", text, fmt::join(definitions_, "; "));
  }

 private:
  /// Reads as `before`, the arguments joined by `between`, then `after`.
  struct Part {
    std::string before;
    std::string between = ", ";
    std::string after;
    std::vector<int> arguments;
    bool needs_parentheses = false;
    bool worth_naming = true;

    auto operator<=>(const Part&) const = default;
  };

  Part outline(const ExprNode& node) {
    if (node.op == Op::literal) return {.before = literal_text(node), .worth_naming = false};
    if (node.op == Op::integer) {
      const std::string text = names_.text(node.extent);
      return {
          .before = text, .needs_parentheses = text.find(' ') != std::string::npos, .worth_naming = false};
    }
    if (node.op == Op::read) {
      const auto operand = static_cast<std::size_t>(node.operand);
      return {
          .before = (operand < operands_.size() ? operands_[operand] : fmt::format("in{}", operand)) + "[",
          .after = "]"};
    }
    if (const auto sign = infix_of(node.op); !sign.empty())
      return {.between = fmt::format(" {} ", sign), .needs_parentheses = true};
    std::string extra;
    if (node.op == Op::checked_index) extra = ", " + names_.text(node.extent);
    if (node.op == Op::cast || node.op == Op::convert) extra = fmt::format(", {}", to_string(node.type));
    for (const Symbol& index : node.indices) {
      const std::string extent = names_.text(index.extent());
      extra += fmt::format("{} {} < {}", extra.empty() ? " for" : ",", names_.bind(index), extent);
    }
    return {.before = fmt::format("{}(", to_string(node.op)), .after = extra + ")"};
  }

  int number(const Expr& node) {
    if (const auto found = numbers_.find(node.get()); found != numbers_.end()) return found->second;
    Part part = outline(*node);
    for (const Expr& argument : node->arguments) part.arguments.push_back(number(argument));
    const auto [entry, is_new] = distinct_.emplace(part, static_cast<int>(parts_.size()));
    if (is_new) {
      for (const int argument : part.arguments) ++uses_[argument];
      parts_.push_back(std::move(part));
    }
    numbers_.emplace(node.get(), entry->second);
    return entry->second;
  }

  std::string text_of(int id, bool is_operand) {
    if (const auto found = temporaries_.find(id); found != temporaries_.end()) return found->second;
    const Part& part = parts_[id];
    std::vector<std::string> arguments;
    for (const int argument : part.arguments) arguments.push_back(text_of(argument, part.needs_parentheses));
    const std::string text =
        fmt::format("{}{}{}", part.before, fmt::join(arguments, part.between), part.after);
    if (uses_[id] < 2 || !part.worth_naming)
      return is_operand && part.needs_parentheses ? "(" + text + ")" : text;
    const std::string name = fmt::format("t{}", definitions_.size());
    definitions_.push_back(name + " = " + text);
    return temporaries_[id] = name;
  }

  SymbolNames names_;
  std::span<const std::string> operands_;
  std::vector<Part> parts_;
  std::map<Part, int> distinct_;
  std::unordered_map<const ExprNode*, int> numbers_;
  std::map<int, int> uses_;
  std::map<int, std::string> temporaries_;
  std::vector<std::string> definitions_;
};

/// Values are numbered in the order that they are defined.
class GraphPrinter {
 public:
  GraphPrinter(const Graph& graph, bool anonymous, SymbolNames names)
      : graph_(graph), anonymous_(anonymous), names_(std::move(names)) {}

  std::string print() {
    for (const Dimension& dimension : graph_.dimensions) print_dimension(dimension);
    for (const Node& node : graph_.nodes) {
      if (const auto* measure = node.as<Measure>()) names_.bind(measure->symbol);
    }
    for (const Check& check : graph_.checks) {
      text_ +=
          fmt::format("assert {}{}\n", ExprPrinter(names_, {}).print(check.condition), label(check.message));
    }
    for (const Port& port : graph_.inputs)
      text_ += fmt::format("input{} {}\n", label(port.name), declare(port.value));
    for (const Node& node : graph_.nodes) print_node(node);
    for (const Port& port : graph_.outputs)
      text_ += fmt::format("output{} {}\n", label(port.name), name_of(port.value));
    return text_;
  }

 private:
  std::string label(const std::string& name) const {
    return anonymous_ || name.empty() ? "" : fmt::format(" {:?}", name);
  }

  std::string name_of(ValueId id) {
    return fmt::format("%{}", numbers_.emplace(id, numbers_.size()).first->second);
  }

  std::string declare(ValueId id) {
    const Value& value = graph_.values[id];
    const std::string layout =
        value.layout == Layout{} ? "" : " @" + describe(value.layout, value.type, value.shape);
    return fmt::format("{}{}: {}{}{}", name_of(id), label(value.name), to_string(value.type),
                       names_.text(value.shape), layout);
  }

  void print_dimension(const Dimension& dimension) {
    const Interval range = dimension.symbol.range();
    const std::string tuned =
        dimension.tuned.empty() ? "" : fmt::format(" @tune({})", fmt::join(dimension.tuned, ", "));
    text_ += fmt::format("dim {} in {}..{}{}\n", names_.bind(dimension.symbol), range.min, range.max, tuned);
  }

  void print_node(const Node& node) {
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    for (const ValueId id : node.inputs) inputs.push_back(name_of(id));
    for (const ValueId id : node.outputs) outputs.push_back(declare(id));
    text_ += fmt::format("{} = ", fmt::join(outputs, ", "));
    if (node.as<Constant>() != nullptr) text_ += "constant";
    if (const auto* formula = node.as<Formula>()) text_ += formula_text(*formula, inputs);
    if (const auto* call = node.as<Call>()) text_ += call_text(*call, inputs);
    if (!is_fusable(node) && node.as<Constant>() == nullptr) text_ += special_text(node, inputs);
    if (node.allows_tf32) text_ += " @precision(tf32)";
    if (!anonymous_ && !node.name.empty()) text_ += fmt::format(" @name({:?})", node.name);
    text_ += '\n';
  }

  std::string formula_text(const Formula& formula, std::span<const std::string> inputs) const {
    SymbolNames names = names_;
    std::vector<std::string> indices;
    for (const Symbol& index : formula.indices) indices.push_back(names.bind(index));
    // Substituting gives each reduction its own indices, whether or not two of them shared theirs.
    const Expr body = anonymous_ ? substitute(formula.body, {}) : formula.body;
    return fmt::format("[{}] {}", fmt::join(indices, ", "), ExprPrinter(names, inputs).print(body));
  }

  std::string attribute_text(const Attribute& attribute) const {
    if (const auto* extent = std::get_if<Extent>(&attribute)) return names_.text(*extent);
    if (const auto* shape = std::get_if<Shape>(&attribute)) return names_.text(*shape);
    if (const auto* text = std::get_if<std::string>(&attribute)) return fmt::format("{:?}", *text);
    if (const auto* number = std::get_if<double>(&attribute)) return fmt::format("{:#}", *number);
    return std::get<bool>(attribute) ? "true" : "false";
  }

  std::string call_text(const Call& call, std::vector<std::string> arguments) const {
    for (const auto& [name, attribute] : call.attributes)
      arguments.push_back(name + " = " + attribute_text(attribute));
    std::string text = fmt::format("{}({})", call.layer, fmt::join(arguments, ", "));
    if (anonymous_ && call.definition)
      text += " {\n" + GraphPrinter(*call.definition, true, names_).print() + "}";
    return text;
  }

  std::vector<std::string> settings_of(const Primitive& primitive) const {
    std::vector<std::string> settings;
    if (primitive.axis != 0) settings.push_back(fmt::format("axis = {}", primitive.axis));
    if (primitive.combine) settings.emplace_back(to_string(*primitive.combine));
    if (primitive.reverse) settings.emplace_back("reverse");
    if (primitive.exclusive) settings.emplace_back("exclusive");
    if (!anonymous_ && !primitive.message.empty()) settings.push_back(fmt::format("{:?}", primitive.message));
    return settings;
  }

  /// A primitive, or a node of control flow with its bodies.
  std::string special_text(const Node& node, const std::vector<std::string>& inputs) const {
    std::vector<std::string> arguments = inputs;
    if (const auto* primitive = node.as<Primitive>())
      std::ranges::copy(settings_of(*primitive), std::back_inserter(arguments));
    if (const auto* branch = node.as<Branch>())
      arguments.push_back("if " + ExprPrinter(names_, inputs).print(branch->condition));
    if (const auto* loop = node.as<Loop>()) {
      arguments.push_back(fmt::format("carried = {}", loop->carried));
      if (loop->count) arguments.push_back("count = " + names_.text(*loop->count));
      if (loop->is_conditional) arguments.emplace_back("conditional");
    }
    if (const auto* measure = node.as<Measure>()) arguments.push_back("as " + names_.text(measure->symbol));
    if (const auto* stage = node.as<Stage>()) arguments.push_back(names_.text(stage->extents));
    std::string text = fmt::format("{}({})", operation_name(node), fmt::join(arguments, ", "));
    for (const auto& body : graphs_in(node))
      text += " {\n" + GraphPrinter(*body, anonymous_, names_).print() + "}";
    return text;
  }

  const Graph& graph_;
  bool anonymous_;
  SymbolNames names_;
  std::map<ValueId, std::size_t> numbers_;
  std::string text_;
};

}  // namespace

std::string to_string(const Expr& expr, std::span<const std::string> operands) {
  return ExprPrinter(SymbolNames(false), operands).print(expr);
}

std::string to_string(const Graph& graph) { return GraphPrinter(graph, false, SymbolNames(false)).print(); }
std::string fingerprint(const Graph& graph) { return GraphPrinter(graph, true, SymbolNames(true)).print(); }

}  // namespace netrun::ir
