#include "backend/files/yaml_file.h"

#include <fmt/format.h>
#include <netrun/error.h>

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "io/weight_names.h"
#include "ir/limits.h"

namespace netrun::backend {
namespace {

/// The file does not say how wide its editor drew a tab. With a wrong width, lines no longer line up.
constexpr std::array<std::size_t, 3> tab_widths{8, 4, 2};

constexpr std::array<std::pair<std::string_view, std::string_view>, 6> lookalikes{{
    {"\u201c", "a curly quote"},
    {"\u201d", "a curly quote"},
    {"\u2018", "a curly quote"},
    {"\u2019", "a curly quote"},
    {"\u00a0", "a no-break space"},
    {"\u202f", "a no-break space"},
}};

/// For each byte, whether it lies outside of quotes and comments. Quotes are taken to end with their line.
std::vector<bool> find_bare_bytes(std::string_view text) {
  std::vector<bool> bare(text.size());
  char closer = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char byte = text[i];
    const bool starts_word =
        i == 0 || std::string_view(" \t\n[{,").find(text[i - 1]) != std::string_view::npos;
    if (closer == 0 && starts_word && (byte == '"' || byte == '\'' || byte == '#')) {
      closer = byte == '#' ? '\n' : byte;
    } else if (closer == 0) {
      bare[i] = true;
    } else if ((closer == '"' && byte == '\\') || (closer == '\'' && text.substr(i, 2) == "''")) {
      ++i;
    } else if (byte == closer || byte == '\n') {
      closer = 0;
    }
  }
  return bare;
}

std::string expand_tabs(std::string_view text, std::size_t width) {
  const std::vector<bool> bare = find_bare_bytes(text);
  std::string expanded;
  for (std::size_t i = 0, line_start = 0; i < text.size(); ++i) {
    if (text[i] == '\t' && bare[i]) {
      expanded.append(width - ((expanded.size() - line_start) % width), ' ');
    } else {
      expanded += text[i];
    }
    if (text[i] == '\n') line_start = expanded.size();
  }
  return expanded;
}

void check_characters(const ir::Source& source) {
  const std::string_view text = source.text;
  const std::vector<bool> bare = find_bare_bytes(text);
  for (const auto& [bytes, name] : lookalikes) {
    std::size_t at = text.find(bytes);
    while (at != std::string_view::npos && !bare[at]) at = text.find(bytes, at + 1);
    if (at == std::string_view::npos) continue;
    const auto line = static_cast<int>(1 + std::ranges::count(text.substr(0, at), '\n'));
    throw Error(ir::diagnose(
        {.source = std::make_shared<const ir::Source>(source), .line = line},
        fmt::format(
            "this line has {}; use the plain character, or put the name that holds it in straight quotes",
            name)));
  }
}

}  // namespace

YamlFile::YamlFile(const ir::Source& source, const std::string& complaint) {
  check_characters(source);
  parse(source, complaint);
  if (source.text.find('*') != std::string::npos) check_aliases();
}

void YamlFile::fail(const YAML::Node& node, std::string message) const {
  throw Error(ir::diagnose(locate(node), std::move(message)));
}

ir::Location YamlFile::locate(const YAML::Mark& mark) const {
  return {.source = source_, .line = std::max(mark.line, 0) + 1, .column = std::max(mark.column, 0) + 1};
}

void YamlFile::parse(const ir::Source& source, const std::string& complaint) {
  // The width that gets furthest is the likeliest, so its error is the one to show.
  std::optional<Diagnostic> furthest;
  for (const std::size_t width : tab_widths) {
    source_ = std::make_shared<const ir::Source>(source.path, expand_tabs(source.text, width));
    try {
      root_ = YAML::Load(source_->text);
      return;
    } catch (const YAML::Exception& error) {
      Diagnostic fault = ir::diagnose(locate(error.mark), fmt::format("{}: {}", complaint, error.msg));
      if (!furthest || fault.line > furthest->line) furthest = std::move(fault);
    }
    if (source_->text == source.text) break;
  }
  throw Error(furthest.value());
}

void YamlFile::check_aliases() const {
  // An alias repeats a list that may hold more aliases, or itself. Only those can outgrow the text like this.
  std::int64_t room = (4 * std::ssize(source_->text)) + static_cast<std::int64_t>(limits::length);
  std::vector<YAML::Node> pending{root_};
  const auto add = [&](const YAML::Node& node) {
    room -= 1 + std::ssize(node.Scalar());
    if (room < 0) fail(root_, fmt::format("its aliases add more than the limit of {} items", limits::length));
    if (node.size() > 0) pending.push_back(node);
  };
  while (!pending.empty()) {
    const YAML::Node node = pending.back();
    pending.pop_back();
    for (const auto& entry : node) {
      if (node.IsMap()) add(entry.first);
      add(node.IsMap() ? entry.second : static_cast<const YAML::Node&>(entry));
    }
  }
}

void emit_key(YAML::Emitter& out, const std::string& name) {
  const auto is_plain = [](char character) { return io::is_name_character(character) || character == '.'; };
  out << YAML::Key << (std::ranges::all_of(name, is_plain) ? YAML::Auto : YAML::DoubleQuoted) << name;
}

}  // namespace netrun::backend
