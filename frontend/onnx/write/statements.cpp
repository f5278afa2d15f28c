#include "frontend/onnx/write/statements.h"

#include <algorithm>

#include "frontend/onnx/names.h"
#include "frontend/onnx/text.h"

namespace netrun::onnx {
namespace {

using Kind = Definition::Kind;

/// A numbered module with fewer values than this is not set apart as a block.
constexpr int min_block_size = 4;
constexpr int max_pipe_length = 10;
/// In characters: the longest operand that is written in place, and the longest expression that gains one.
constexpr std::size_t max_operand_width = 72;
constexpr std::size_t max_expression_width = 96;

/// `features.2.1.block.0` may belong to `features.2` or `features.2.1`.
std::vector<std::string> candidate_blocks(const std::string& scope) {
  std::vector<std::string> blocks;
  std::vector<std::string> prefix;
  for (const std::string& part : path_parts(scope)) {
    prefix.push_back(part);
    if (is_number(part) ||
        (part.back() >= '0' && part.back() <= '9' && part.find("layer_") != std::string::npos)) {
      blocks.push_back(join_path(prefix));
    } else if (!blocks.empty()) {
      break;
    }
  }
  return blocks;
}

std::map<Value, std::string> find_blocks(const Usage& usage) {
  std::vector<Value> values;
  std::ranges::copy_if(usage.values(), std::back_inserter(values), [](const Value& value) {
    return value->kind == Kind::computed || value->kind == Kind::results || value->kind == Kind::control ||
           value->kind == Kind::extent;
  });
  std::map<std::string, int> sizes;
  for (const Value& value : values) {
    for (const std::string& block : candidate_blocks(value->scope)) ++sizes[block];
  }
  std::map<Value, std::string> blocks;
  std::vector<Value> strays;
  std::string previous;
  for (const Value& value : values) {
    std::string& block = blocks[value];
    for (const std::string& candidate : candidate_blocks(value->scope)) {
      if (sizes.at(candidate) >= min_block_size) block = candidate;
    }
    if (value->scope.empty()) {
      strays.push_back(value);
      continue;
    }
    // An exporter's own nodes have no module, and belong to the block around them.
    for (const Value& stray : std::exchange(strays, {})) blocks[stray] = block == previous ? block : "";
    previous = block;
  }
  return blocks;
}

bool is_module_call(const Code& code) {
  return code.kind == Code::Kind::call && code.text[0] >= 'A' && code.text[0] <= 'Z' &&
         code.text.find('.') == std::string::npos && code.parts.size() > 1 &&
         code.parts[1].kind == Code::Kind::word;
}

bool is_assigned(Kind kind) {
  return kind == Kind::computed || kind == Kind::results || kind == Kind::weight || kind == Kind::extent ||
         kind == Kind::setting;
}

/// A value that is passed as `mask = ...` is best called that.
void name_after_parameters(const Code& code, std::map<Value, std::string>& stems) {
  if (code.kind == Code::Kind::named && code.parts[0].value && !is_builtin(code.text))
    stems.emplace(code.parts[0].value, code.text);
  for (const Code& part : code.parts) name_after_parameters(part, stems);
}

class Former {
 public:
  explicit Former(const Script& script)
      : keeps_names_(script.keeps_names), usage_(script), blocks_(find_blocks(usage_)) {}

  std::vector<Statement> run() {
    for (const Value& value : usage_.values()) {
      if (value->kind == Kind::control) add_control(value);
      if (is_assigned(value->kind)) add(value);
    }
    std::vector<Statement> statements;
    for (const Value& value : usage_.values()) {
      if (drafts_.contains(value)) statements.push_back(std::move(drafts_.at(value)));
    }
    name_after_blocks(statements);
    std::map<Value, std::string> stems;
    for (const Statement& statement : statements) name_after_parameters(statement.code, stems);
    for (Statement& statement : statements) {
      if (stems.contains(statement.value) && !keeps_names_) statement.stem = stems.at(statement.value);
    }
    return statements;
  }

 private:
  void add(const Value& value) {
    Statement statement{value, value->code, blocks_[value]};
    if (is_module_call(statement.code)) {
      const std::string& scope = statement.code.parts[1].text;
      module_stems_[value] = stem_for_scope(scope.substr(scope.find_first_of(".[")));
    }
    region_ = value->region;
    const bool has_head = is_pipe_stage(statement.code) && statement.code.parts[0].value;
    for (std::size_t i = has_head ? 1 : 0; i < statement.code.parts.size(); ++i)
      absorb_operands(statement.code.parts[i], statement);
    if (has_head) absorb_head(statement);
    statement.stem =
        module_stems_.contains(value) && !keeps_names_ ? module_stems_.at(value) : stem_for(value);
    drafts_.emplace(value, std::move(statement));
  }

  void add_control(const Value& value) {
    Statement statement{
        .value = value, .code = value->code, .block = blocks_[value], .control = value->control};
    const auto absorb = [&](Code& code, int region) {
      region_ = region;
      absorb_operands(code, {.value = value});
    };
    Control& control = *statement.control;
    if (control.bodies.size() == 2) absorb(control.condition, value->region);
    for (Assignment& start : control.starts) absorb(start.codes[0], value->region);
    for (Control::Body& body : control.bodies) {
      for (Assignment& result : body.results) {
        for (Code& code : result.codes) absorb(code, body.region);
      }
    }
    // What has moved in must be kept until here.
    statement.code = mentions_of(control);
    drafts_.emplace(value, std::move(statement));
  }

  /// The statement of a value that only one place uses, or null.
  const Statement* movable(const Value& value) const {
    const bool suits =
        value->kind == Kind::weight || (value->kind == Kind::computed && value->region == region_);
    const bool is_free = suits && drafts_.contains(value) && usage_.count(value) == 1;
    return is_free && (!keeps_names_ || value->kind == Kind::weight || value->name.empty())
               ? &drafts_.at(value)
               : nullptr;
  }

  void move_into(Code& place, const Statement& reader) {
    const Value value = place.value;
    if (module_stems_.contains(value)) module_stems_.emplace(reader.value, module_stems_.at(value));
    place = std::move(drafts_.at(value).code);
    drafts_.erase(value);
  }

  void absorb_head(Statement& statement) {
    Code& head = statement.code.parts[0];
    const Statement* source = movable(head.value);
    if (source == nullptr) return;
    const int length = chain_length(source->code);
    const bool fits =
        length > 0 ? length < max_pipe_length : to_text(source->code).size() <= max_expression_width;
    if (fits && (source->block == statement.block || head.value->kind == Kind::weight))
      move_into(head, statement);
  }

  void absorb_operands(Code& place, const Statement& statement) {
    if (!place.value) {
      for (Code& part : place.parts) absorb_operands(part, statement);
      return;
    }
    const Statement* source = movable(place.value);
    if (source == nullptr) return;
    const std::size_t width = to_text(source->code).size();
    const bool fits = chain_length(source->code) <= 1 && width <= max_operand_width &&
                      width + to_text(statement.code).size() <= max_expression_width;
    if (fits || place.value->kind == Kind::weight) move_into(place, statement);
  }

  /// A block's last statement gives the block's result.
  void name_after_blocks(std::vector<Statement>& statements) const {
    if (keeps_names_) return;
    std::map<std::string, Statement*> last;
    for (Statement& statement : statements) last[statement.block] = &statement;
    for (const auto& [block, statement] : last) {
      if (!block.empty()) statement->stem = stem_for_scope(block);
    }
  }

  bool keeps_names_;
  /// Of the code that values move into.
  int region_ = 0;
  Usage usage_;
  std::map<Value, std::string> blocks_;
  std::map<Value, Statement> drafts_;
  /// After the last layer with weights in a value's statement.
  std::map<Value, std::string> module_stems_;
};

}  // namespace

std::vector<Statement> form_statements(const Script& script) { return Former(script).run(); }

}  // namespace netrun::onnx
