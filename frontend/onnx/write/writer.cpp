#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "frontend/editor/format.h"
#include "frontend/onnx/names.h"
#include "frontend/onnx/text.h"
#include "frontend/onnx/write/statements.h"

namespace netrun::onnx {
namespace {

/// An output's shape is stated, for the reader, if it takes no more characters than this.
constexpr std::size_t max_stated_shape = 48;

std::string name_attribute(const std::string& name, const std::string& variable) {
  return name.empty() || name == variable ? "" : fmt::format(" @name({})", onnx::quoted(name).text);
}

class Writer {
 public:
  explicit Writer(Script script)
      : script_(std::move(script)),
        extents_(name_extents(script_)),
        statements_(roll_blocks(script_, form_statements(script_))),
        names_(name_variables(script_, statements_)) {}

  std::string run() {
    for (const auto& [symbol, value] : script_.symbols) {
      if (names_.contains(value)) symbols_[symbol] = ir::Symbol::dimension(names_.at(value), symbol.range());
    }
    write_declarations();
    write_region(0);
    for (const Script::Port& output : script_.outputs) {
      if (!written_.contains(&output)) write_output(output, output.value);
    }
    return std::move(text_);
  }

 private:
  void line(const std::string& statement) { text_ += wrap(statement, indent_); }

  Code with_names(Code code) const {
    if (code.value && code.value->kind == Definition::Kind::literal) return with_names(code.value->code);
    if (code.value) return {Code::Kind::word, names_.at(code.value)};
    if (extents_.contains(code.extent)) return {Code::Kind::word, extents_.at(code.extent)};
    code.extent = code.extent.substitute(symbols_);
    for (Code& part : code.parts) part = with_names(std::move(part));
    return code;
  }

  std::string spell(const Code& code) const { return to_text(with_names(code)); }

  template <class Item>
  std::string spell_all(const std::vector<Item>& items) const {
    std::vector<std::string> texts;
    for (const Item& item : items) texts.push_back(spell(item));
    return fmt::format("{}", fmt::join(texts, ", "));
  }

  void write_region(int region) {
    const Statement* previous = nullptr;
    for (const Statement& statement : statements_) {
      if (statement.value->region != region || statement.value->kind == Definition::Kind::setting) continue;
      const bool follows_loop = previous != nullptr && previous->is_repeated && !statement.is_repeated;
      if (follows_loop) close_brace();
      if (region == 0 && (previous == nullptr || follows_loop || previous->block != statement.block))
        text_ += statement.block.empty() ? "\n" : fmt::format("\n# {}\n", statement.block);
      statement.control ? write(*statement.control) : write(statement);
      for (const std::string& text : statement.opens) {
        line(text);
        indent_ = "  ";
      }
      previous = &statement;
    }
    if (previous != nullptr && previous->is_repeated) close_brace();
  }

  void close_brace() {
    indent_.resize(indent_.size() - 2);
    line("}");
  }

  void write(const Assignment& assignment) {
    const std::string targets = spell_all(assignment.targets);
    const std::string codes = spell_all(assignment.codes);
    line(assignment.appends ? fmt::format("{} += [{}]", targets, codes)
                            : fmt::format("{} = {}", targets, codes));
  }

  std::string heading(const Control& control) const {
    const std::string condition = spell(control.condition);
    if (control.bodies.size() == 2) return "if " + condition;
    if (!control.counter) return "while " + condition;
    return fmt::format("for {} in range({}){}", spell(control.counter), spell(control.count),
                       control.condition.is_none() ? "" : " while " + condition);
  }

  void write(const Control& control) {
    for (const Assignment& start : control.starts) write(start);
    for (const Control::Body& body : control.bodies) {
      line(&body == control.bodies.data() ? heading(control) + " {" : "} else {");
      indent_ += "  ";
      write_region(body.region);
      for (const Assignment& result : body.results) write(result);
      indent_.resize(indent_.size() - 2);
    }
    line("}");
  }

  void write_declarations() {
    text_ += fmt::format("# Imported from {}.\n", printable(script_.model_file));
    if (!script_.layers_file.empty())
      line(fmt::format("import {} as {}", onnx::quoted(script_.layers_file).text, script_.layers_name));
    for (const Statement& statement : statements_) {
      if (statement.value->kind != Definition::Kind::setting) continue;
      line("# The most that an extent can be if it depends on data.");
      line(fmt::format("const {} = {}", names_.at(statement.value), spell(statement.code)));
    }
    const auto is_open = [](const Script::Dimension& dimension) { return dimension.range.max >= open_limit; };
    if (std::ranges::any_of(script_.dimensions, is_open))
      line(
          "# The model gives no ranges. Narrow these, since `netrun build` tunes for all sizes within them.");
    for (const auto& [name, range, tune] : script_.dimensions) {
      line(fmt::format("dim {} in {}..{}{}", name, range.min, range.max,
                       tune ? fmt::format(" @tune({})", *tune) : ""));
    }
    for (const Script::Port& input : script_.inputs) {
      line(fmt::format("input {}: {}{}{}", input.variable, to_string(input.type),
                       ir::to_string(input.value.shape()), name_attribute(input.name, input.variable)));
    }
    if (!script_.weights_file.empty())
      line(fmt::format("weights {} = {}", script_.weights_name, onnx::quoted(script_.weights_file).text));
    for (const std::string& declaration : script_.plugins) line(declaration);
    for (const auto& [extent, name] : extents_) line(fmt::format("{} = {}", name, ir::to_string(extent)));
  }

  void write(const Statement& statement) {
    const Value& value = statement.value;
    const auto assertion = std::ranges::find(script_.assertions, value, &Script::Assertion::condition);
    if (assertion != script_.assertions.end())
      return line(fmt::format("assert {}, {}", spell(statement.code), onnx::quoted(assertion->message).text));

    // Outputs keep their order, so one that is ready too early waits for the end.
    const bool is_final = !statement.is_provisional && !statement.is_repeated;
    if (is_final && written_.size() < script_.outputs.size() &&
        script_.outputs[written_.size()].value == value) {
      const Script::Port& output = script_.outputs[written_.size()];
      write_output(output, statement.code);
      if (output.type == value.type()) {
        names_[value] = output.variable;
        return;
      }
    }
    if (value->kind != Definition::Kind::results) {
      const std::string& variable = names_.at(value);
      if (spell(statement.code) == variable) return;
      return line(fmt::format("{} = {}{}", variable, spell(statement.code),
                              script_.keeps_names ? name_attribute(value->name, "") : ""));
    }
    std::vector<std::string> targets;
    for (const Value& item : value->items) targets.push_back(names_.contains(item) ? names_.at(item) : "_");
    const std::string joined = fmt::format("{}", fmt::join(targets, ", "));
    line(fmt::format("{} = {}", targets.size() == 1 ? '[' + joined + ']' : joined, spell(statement.code)));
  }

  void write_output(const Script::Port& output, const Code& code) {
    const std::string shape = spell(output.value.shape());
    const auto is_measured = [&](const auto& entry) {
      return std::ranges::any_of(output.value.shape(),
                                 [&](const Extent& extent) { return extent.uses(entry.first); });
    };
    const bool is_stated =
        shape.size() <= max_stated_shape && std::ranges::none_of(script_.symbols, is_measured);
    line(fmt::format("output {}: {}{} = {}{}", output.variable, to_string(output.type),
                     is_stated ? shape : "", spell(code), name_attribute(output.name, output.variable)));
    written_.insert(&output);
  }

  Script script_;
  std::map<Extent, std::string> extents_;
  std::vector<Statement> statements_;
  std::map<Value, std::string> names_;
  std::set<const Script::Port*> written_;
  ir::Substitution symbols_;
  std::string text_;
  std::string indent_;
};

}  // namespace

std::string write_script(Script script) {
  return editor::format(Writer(std::move(script)).run(), "the imported script");
}

}  // namespace netrun::onnx
