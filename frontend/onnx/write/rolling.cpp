// Finds runs of numbered blocks, such as an encoder's layers, that differ only in their weights.

#include <fmt/format.h>

#include <algorithm>

#include "frontend/onnx/names.h"
#include "frontend/onnx/write/statements.h"

namespace netrun::onnx {
namespace {

using Kind = Definition::Kind;
using Block = std::span<Statement>;

/// `encoder.layer.3` is the stem `encoder.layer.` and the number 3.
struct Numbered {
  explicit Numbered(const std::string& name) : stem(name.substr(0, name.find_last_not_of("0123456789") + 1)) {
    const std::string digits = name.substr(stem.size());
    if (!digits.empty() && digits.size() < 10) number = std::stoi(digits);
  }

  std::string stem;
  int number = 0;
};

/// The `.conv1` of the word `w.layer1[0].conv1`, for the scope `w.layer1[0]`.
std::optional<std::string> member_of(const Code& code, const std::string& scope) {
  if (code.kind != Code::Kind::word || !code.text.starts_with(scope)) return std::nullopt;
  const std::string rest = code.text.substr(scope.size());
  return rest.empty() || rest[0] == '.' || rest[0] == '[' ? std::optional(rest) : std::nullopt;
}

bool defines(const Statement& statement, const Value& value) {
  return statement.value == value || std::ranges::count(statement.value->items, value) > 0;
}

/// The blocks whose statements read each value. The script's end counts as a block of its own.
std::map<Value, std::set<std::string>> find_readers(const Script& script,
                                                    const std::vector<Statement>& statements) {
  std::map<Value, std::set<std::string>> readers;
  for (const Statement& statement : statements)
    for_each_value(statement.code, [&](const Value& value) { readers[value].insert(statement.block); });
  for (const Script::Port& output : script.outputs) readers[output.value].insert("");
  for (const Script::Assertion& assertion : script.assertions) readers[assertion.condition].insert("");
  return readers;
}

/// What all blocks share, such as a mask, belongs ahead of the first one that happened to compute it.
void hoist_shared(std::vector<Statement>& statements, std::map<Value, std::set<std::string>>& readers) {
  for (auto first = statements.begin(), next = first; next != statements.end(); ++next) {
    if (next->block != first->block) first = next;
    bool is_free = !next->block.empty() && next->value->kind == Kind::computed && next->value->region == 0 &&
                   readers[next->value].size() > 2;
    for_each_value(next->code, [&](const Value& value) {
      is_free &= std::none_of(first, next, [&](const Statement& earlier) { return defines(earlier, value); });
    });
    // A block's extents from data are defined by statements that no value shows.
    if (!is_free ||
        std::any_of(first, next, [](const Statement& other) { return other.value->kind == Kind::extent; }))
      continue;
    next->block.clear();
    std::rotate(first++, next, next + 1);
  }
}

/// Compares a later block with the first.
class Comparison {
 public:
  /// `previous` is the result of the block before the later one.
  Comparison(const std::string& root, Block first, Block later, const Value& previous)
      : first_scope_(scope_text(root, first[0].block)),
        later_scope_(scope_text(root, later[0].block)),
        previous_(previous) {
    is_same_ = std::ranges::equal(first, later, [&](const Statement& a, const Statement& b) {
      const bool is_same = a.value->items.size() == b.value->items.size() && same(a.code, b.code);
      partners_[a.value] = b.value;
      for (std::size_t i = 0; is_same && i < a.value->items.size(); ++i)
        partners_[a.value->items[i]] = b.value->items[i];
      return is_same;
    });
  }

  /// What the first block reads where the later one reads `previous`; null if they differ otherwise.
  Value start() const { return is_same_ && !shared_.contains(start_) ? start_ : Value(); }

 private:
  bool same(const Value& a, const Value& b) {
    if (partners_.contains(a)) return partners_.at(a) == b;
    if (b == previous_) return a == (start_ = start_ ? start_ : a);
    shared_.insert(a);
    return a == b || (a->kind == Kind::literal && b->kind == Kind::literal && a->code == b->code);
  }

  bool same(const Code& a, const Code& b) {
    if (a.kind != b.kind || a.extent != b.extent) return false;
    if (a.value) return same(a.value, b.value);
    const std::optional<std::string> member = member_of(a, first_scope_);
    return b.text == (member ? later_scope_ + *member : a.text) &&
           std::ranges::equal(a.parts, b.parts, [&](const Code& x, const Code& y) { return same(x, y); });
  }

  std::string first_scope_;
  std::string later_scope_;
  Value previous_;
  Value start_;
  std::map<Value, Value> partners_;
  std::set<Value> shared_;
  bool is_same_ = false;
};

class Roller {
 public:
  Roller(Script& script, std::vector<Statement> statements)
      : script_(script), statements_(std::move(statements)), readers_(find_readers(script, statements_)) {
    hoist_shared(statements_, readers_);
    for (auto first = statements_.begin(); first != statements_.end();) {
      const auto end = std::find_if(first, statements_.end(),
                                    [&](const Statement& other) { return other.block != first->block; });
      ++pieces_[first->block];
      blocks_.emplace_back(std::exchange(first, end), end);
    }
  }

  std::vector<Statement> run() {
    for (std::size_t first = 0; first < blocks_.size();) {
      std::size_t end = first + 1;
      Value start;
      for (; end < blocks_.size(); ++end) {
        const Value found = continues(first, end);
        if (!found || (start && found != start)) break;
        start = found;
      }
      if (start) {
        add_loop(blocks_[first], blocks_[end - 1].back().value, start, end - first);
      } else {
        std::ranges::move(blocks_[first], std::back_inserter(result_));
      }
      first = end;
    }
    return std::move(result_);
  }

 private:
  /// Whether nothing but its last value leaves the block.
  bool is_closed(Block block) {
    const auto stays = [&](const Value& value) {
      return value == block.back().value || readers_[value].size() == readers_[value].count(block[0].block);
    };
    const auto is_plain = [&](const Statement& statement) {
      const Value& value = statement.value;
      return (value->kind == Kind::computed || value->kind == Kind::results) && value->region == 0 &&
             stays(value) && std::ranges::all_of(value->items, stays);
    };
    return !block[0].block.empty() && pieces_.at(block[0].block) == 1 && block.back().value->items.empty() &&
           std::ranges::all_of(block, is_plain);
  }

  /// The value that a loop would start from, if the block `next` can be one more round of it.
  Value continues(std::size_t first, std::size_t next) {
    const Numbered head(blocks_[first][0].block);
    const Value previous = blocks_[next - 1].back().value;
    const std::string& name = blocks_[next][0].block;
    if (name != fmt::format("{}{}", head.stem, head.number + next - first) ||
        readers_[previous] != std::set{name} || !is_closed(blocks_[first]) || !is_closed(blocks_[next])) {
      return {};
    }
    return Comparison(script_.weights_name, blocks_[first], blocks_[next], previous).start();
  }

  void substitute(Code& code, const std::string& scope, const Value& start, const Value& carried) {
    if (code.value == start) code.value = carried;
    if (const std::optional<std::string> member = member_of(code, scope)) {
      code.text = block_name_ + *member;
      has_weights_ = true;
    }
    for (Code& part : code.parts) substitute(part, scope, start, carried);
  }

  std::string block_line(const std::string& stem) const {
    const std::size_t leaf = stem.rfind('.') + 1;
    const std::string key = leaf == stem.size()
                                ? counter_
                                : fmt::format("{} + str({})", onnx::quoted(stem.substr(leaf)).text, counter_);
    return fmt::format("{} = {}[{}]", block_name_, scope_text(script_.weights_name, stem.substr(0, leaf)),
                       key);
  }

  void add_loop(Block body, const Value& carried, const Value& start, std::size_t count) {
    if (counter_.empty()) {
      counter_ = claim_name("i", script_.names);
      block_name_ = claim_name("block", script_.names);
    }
    const std::string scope = scope_text(script_.weights_name, body[0].block);
    const auto [stem, number] = Numbered(body[0].block);
    has_weights_ = false;
    for (Statement& statement : body) substitute(statement.code, scope, start, carried);
    body.back().value = carried;

    const std::string name = join_path(path_parts(stem));
    const std::string from = number == 0 ? "" : fmt::format("{}, ", number);
    const bool takes_over = !result_.empty() && result_.back().value == start &&
                            start->kind == Kind::computed && !result_.back().is_repeated &&
                            readers_[start].size() == 1;
    if (takes_over) {
      result_.back().value = carried;
      result_.back().stem = "x";
      result_.back().is_provisional = true;
    }
    Statement& opening = result_.emplace_back(Statement{carried, takes_over ? carried : start, name, "x"});
    opening.is_provisional = true;
    opening.opens = {fmt::format("for {} in range({}{}) {{", counter_, from, number + count)};
    if (has_weights_) opening.opens.push_back(block_line(stem));
    for (Statement& statement : body) {
      statement.block = name;
      statement.is_repeated = true;
      result_.push_back(std::move(statement));
    }
  }

  Script& script_;
  std::vector<Statement> statements_;
  std::map<Value, std::set<std::string>> readers_;
  std::vector<Block> blocks_;
  /// How many runs of statements each block has been split into.
  std::map<std::string, int> pieces_;
  std::vector<Statement> result_;
  std::string counter_;
  std::string block_name_;
  bool has_weights_ = false;
};

}  // namespace

std::vector<Statement> roll_blocks(Script& script, std::vector<Statement> statements) {
  return script.keeps_names ? statements : Roller(script, std::move(statements)).run();
}

}  // namespace netrun::onnx
