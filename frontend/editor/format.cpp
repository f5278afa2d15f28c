#include "frontend/editor/format.h"

#include <algorithm>
#include <optional>
#include <span>

#include "frontend/editor/text.h"
#include "frontend/parser/lexemes.h"
#include "frontend/parser/parser.h"
#include "io/file.h"

namespace netrun::editor {
namespace {

using frontend::Lexeme;
using Kind = Lexeme::Kind;

constexpr int indent_step = 2;
/// Lining up with something further right would leave a line little room.
constexpr int max_alignment = 40;

struct Line {
  int indent = 0;
  /// Holds newlines only inside a string.
  std::string code;
  std::string comment;
  bool follows_blank = false;

  int end_column() const {
    const std::size_t newline = code.rfind('\n');
    return newline == std::string::npos ? indent + count_code_points(code)
                                        : count_code_points(code.substr(newline + 1));
  }
};

/// The top level, or the inside of an open bracket.
struct Level {
  bool is_block = true;
  bool is_square = false;
  /// The indentation of a line that starts with its closing bracket, and of any other.
  int outer = 0;
  int inner = 0;
  /// The column of the first `|>` in the current statement or item, which later ones line up with.
  std::optional<int> pipe;
};

bool is_code(const Lexeme& lexeme) { return lexeme.kind != Kind::comment && lexeme.kind != Kind::newline; }

bool is_one_of(const Lexeme& lexeme, std::initializer_list<std::string_view> texts) {
  return std::ranges::count(texts, lexeme.text) > 0;
}

/// Whether the slice bound that starts after the colon at `at`, or with a `step` of -1 ends before it, has a
/// binary operator outside its brackets.
bool has_operator(std::span<const Lexeme> code, std::size_t at, int step) {
  int depth = 0;
  for (std::size_t i = at + step;; i += step) {
    const Lexeme& lexeme = code[i];
    if (lexeme.opens() || lexeme.closes()) {
      depth += lexeme.opens() ? step : -step;
      if (depth < 0) return false;
    } else if (depth == 0 && is_one_of(lexeme, {",", ":"})) {
      return false;
    } else if (depth == 0 && lexeme.kind == Kind::symbol && lexeme.text != "." &&
               code[i - 1].ends_operand()) {
      return true;
    }
  }
}

/// As in `x[top : top + side]`, but not `x[a:b]` or `x[:n - 1]`.
bool is_spaced_slice(std::span<const Lexeme> code, std::size_t colon) {
  const bool has_both = code[colon - 1].ends_operand() && !is_one_of(code[colon + 1], {",", ":", "]"});
  return has_both && (has_operator(code, colon, -1) || has_operator(code, colon, 1));
}

/// Writes one line after another.
class Layout {
 public:
  explicit Layout(std::span<const Lexeme> lexemes) {
    std::ranges::copy_if(lexemes, std::back_inserter(code_), is_code);
    for (const Lexeme& lexeme : lexemes) {
      if (lexeme.kind == Kind::newline) {
        ++newlines_;
      } else if (lexeme.kind == Kind::comment) {
        add_comment(lexeme);
      } else {
        add_code(lexeme);
      }
    }
  }

  const std::vector<Line>& lines() const { return lines_; }

 private:
  bool at_line_start() const { return lines_.empty() || newlines_ > 0; }

  void start_line(int indent, bool closes) {
    const bool opened = !lines_.empty() && lines_.back().code.ends_with('{');
    const bool follows_blank = std::exchange(newlines_, 0) > 1 && !lines_.empty() && !opened && !closes;
    lines_.push_back({.indent = indent, .follows_blank = follows_blank});
  }

  /// One on a line of its own is indented like the code that it precedes.
  void add_comment(const Lexeme& comment) {
    const bool is_last = next_ == code_.size() || code_[next_].closes();
    if (at_line_start()) start_line(is_last ? levels_.back().inner : indent_of_next(), false);
    lines_.back().comment = comment.text;
  }

  void add_code(const Lexeme& lexeme) {
    const bool is_first = at_line_start();
    if (is_first) start_line(indent_of_next(), lexeme.closes());
    Line& line = lines_.back();
    if (!is_first && is_space_before_next()) line.code += ' ';

    Level& level = levels_.back();
    if (lexeme.starts_statement || lexeme.text == ",") level.pipe.reset();
    if (lexeme.text == "|>" && !level.pipe)
      level.pipe = line.end_column() <= max_alignment ? line.end_column() : level.inner + indent_step;
    // The items of a bracket line up with the first, if that is on the bracket's line.
    if (!is_first && !level.is_block && code_[next_ - 1].opens())
      level.inner = line.end_column() <= max_alignment ? line.end_column() : level.outer + 2 * indent_step;
    line.code += lexeme.text;

    if (lexeme.opens()) {
      const bool is_block = lexeme.text == "{";
      const int outer = is_block ? level.inner : line.indent;
      levels_.push_back({is_block, lexeme.text == "[", outer, outer + indent_step});
    } else if (lexeme.closes()) {
      levels_.pop_back();
    }
    ++next_;
  }

  int indent_of_next() const {
    const Lexeme& next = code_[next_];
    const Level& level = levels_.back();
    if (next.closes()) return level.outer;
    if (next.text == "|>") return level.pipe.value_or(level.inner + indent_step);
    if (!level.is_block || next.starts_statement || next.text == "{") return level.inner;
    const bool follows_block = next_ > 0 && code_[next_ - 1].text == "}";
    return follows_block ? level.inner : level.inner + indent_step;
  }

  bool is_space_before_next() const {
    const Lexeme& left = code_[next_ - 1];
    const Lexeme& right = code_[next_];
    if (left.text.ends_with('.') && right.text.starts_with('.')) return true;
    if (left.text == "{") return right.text != "}";
    if (is_one_of(left, {"(", "[", ".", "..", "@"})) return false;
    if (is_one_of(right, {")", "]", ",", ";", ".", ".."})) return false;
    if (left.text == ",") return true;
    if (levels_.back().is_square && (left.text == ":" || right.text == ":"))
      return is_spaced_slice(code_, right.text == ":" ? next_ : next_ - 1);
    if (right.text == ":") return false;
    if (is_one_of(right, {"(", "["}) && left.ends_operand()) return false;
    const bool is_prefix = left.starts_statement || next_ < 2 || !code_[next_ - 2].ends_operand();
    return !is_prefix || !is_one_of(left, {"-", "+", "~", "*"});
  }

  std::vector<Lexeme> code_;
  std::size_t next_ = 0;
  int newlines_ = 0;
  std::vector<Level> levels_{1};
  std::vector<Line> lines_;
};

bool has_trailing_comment(const Line& line) { return !line.code.empty() && !line.comment.empty(); }

/// The comments at the ends of neighbouring lines start in one column.
std::string print(std::span<const Line> lines) {
  std::string text;
  while (!lines.empty()) {
    std::size_t count = 1;
    int column = lines[0].end_column();
    while (count < lines.size() && has_trailing_comment(lines[count - 1]) &&
           has_trailing_comment(lines[count]) && !lines[count].follows_blank) {
      column = std::max(column, lines[count++].end_column());
    }
    for (const Line& line : lines.first(count)) {
      const int gap = has_trailing_comment(line) ? column - line.end_column() + 2 : 0;
      text += fmt::format("{}{:{}}{}{:{}}{}\n", line.follows_blank ? "\n" : "", "", line.indent, line.code,
                          "", gap, line.comment);
    }
    lines = lines.subspan(count);
  }
  return text;
}

/// All that formatting must keep.
std::vector<std::pair<std::string, bool>> essence_of(const std::vector<Lexeme>& lexemes) {
  std::vector<std::pair<std::string, bool>> essence;
  for (const Lexeme& lexeme : lexemes) {
    if (lexeme.kind != Kind::newline) essence.emplace_back(lexeme.text, lexeme.starts_statement);
  }
  return essence;
}

}  // namespace

std::string format(const std::string& script, const std::string& name) {
  const auto source = std::make_shared<const ir::Source>(name, io::clean_text(script, name));
  if (frontend::Diagnostics diagnostics; !frontend::parse(source, diagnostics))
    throw Error(diagnostics.all());
  const std::vector<Lexeme> lexemes = frontend::split_lexemes(source->text);
  std::string formatted = print(Layout(lexemes).lines());
  if (essence_of(frontend::split_lexemes(formatted)) != essence_of(lexemes))
    throw std::logic_error(fmt::format("formatting would change the meaning of '{}'", name));
  return formatted;
}

}  // namespace netrun::editor
