// Runs the scripts in files/, which hold their own expected results on lines that start with `#>`: each
// diagnostic under its line, and at the end the checks and outputs, with values if there is no input.
// A line `#---` starts a new script; `#set NAME=VALUE`, `#weights SOURCE` or `#readable PATH` is an option.
// With NETRUN_UPDATE_TESTS=1 the expectations are rewritten; read the difference before keeping it.

#include "io/file.h"

#include <doctest/doctest.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "frontend/frontend.h"
#include "frontend/parser/parser.h"
#include "io/safetensors.h"
#include "ir/evaluator.h"
#include "ir/passes/passes.h"
#include "ir/verifier.h"
#include "tests/scratch.h"

namespace netrun::frontend {
namespace {

namespace fs = std::filesystem;
using Lines = std::vector<std::string>;

const fs::path root = NETRUN_SOURCE_DIR;

Lines split(const std::string& text) {
  Lines lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

std::string join(const Lines& lines) { return fmt::format("{}\n", fmt::join(lines, "\n")); }

/// A working directory with the files that the scripts name, so that messages hold no absolute path.
class Folder {
 public:
  Folder() {
    fs::copy(root / "tests/frontend/files/imported", scratch_ / "imported", fs::copy_options::recursive);
    fs::current_path(scratch_.path());
    const auto filled = [](std::vector<std::int64_t> shape, Type type = Type::f32) {
      const Tensor tensor(Type::f32, std::move(shape));
      for (std::int64_t i = 0; i < tensor.size(); ++i)
        tensor.elements<float>()[i] = static_cast<float>(i + 1);
      return tensor.to(type);
    };
    io::write_safetensors("model.safetensors", {{"blocks.0.fc.weight", filled({2, 2})},
                                                {"blocks.0.fc.bias", filled({2})},
                                                {"blocks.1.fc.weight", filled({2, 2}, Type::f16)},
                                                {"norm.gamma", filled({2})},
                                                {"norm.beta", filled({2})},
                                                {"norm.steps", filled({}, Type::i64)},
                                                {"table.weight", filled({3, 2})}});
    io::write_file("labels.txt", "cat\ndog\n");
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    fs::current_path(previous_, ignored);
  }

 private:
  fs::path previous_ = fs::current_path();
  testing::Scratch scratch_;
};

Lines describe(const ir::Graph& graph) {
  ir::verify(graph);
  Lines lines;
  for (const ir::Check& check : graph.checks) lines.push_back("#> check: " + check.message);
  const bool runs = graph.inputs.empty() && graph.dimensions.empty();
  const std::vector<Tensor> results =
      runs ? ir::evaluate(ir::specialize(graph, {}), {}) : std::vector<Tensor>{};
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    const ir::Value& value = graph.values[graph.outputs[i].value];
    lines.push_back(
        fmt::format("#> {}: {}{}", graph.outputs[i].name, to_string(value.type), ir::to_string(value.shape)));
    if (runs && results[i].size() > 0)
      lines.back() += fmt::format(" = {:.5g}", fmt::join(results[i].to(Type::f64).elements<double>(), " "));
  }
  return lines;
}

/// One script with its expectations brought up to date. It starts at line `skipped + 1` of its file.
Lines run_script(const Lines& script, std::size_t skipped, const std::string& name) {
  Options options;
  for (const std::string& line : script) {
    if (line.starts_with("#set "))
      options.settings[line.substr(5, line.find('=') - 5)] = line.substr(line.find('=') + 1);
    if (line.starts_with("#weights ")) options.weights = line.substr(9);
    if (line.starts_with("#readable ")) options.confinement = io::Confinement(Lines{line.substr(10)});
  }
  std::vector<Diagnostic> diagnostics;
  Lines ending;
  try {
    const Compiled compiled = compile_string(std::string(skipped, '\n') + join(script), options, name);
    diagnostics = compiled.warnings;
    ending = describe(compiled.graph);
  } catch (const Error& error) {
    diagnostics = error.diagnostics();
  }

  std::vector<Lines> below(script.size());
  for (const Diagnostic& diagnostic : diagnostics) {
    const bool here = diagnostic.file == name && diagnostic.line > 0;
    Lines& lines = here ? below.at(std::min(diagnostic.line - skipped, script.size()) - 1) : ending;
    const std::string place = here ? "" : fmt::format("{}:{}:", diagnostic.file, diagnostic.line);
    const char* severity = diagnostic.severity == Diagnostic::Severity::error ? "error" : "warning";
    lines.push_back(fmt::format("#> {}{}: {}: {}", place, diagnostic.column, severity, diagnostic.message));
    for (const std::string& note : diagnostic.notes) lines.push_back("#>    " + note);
  }
  Lines updated;
  for (std::size_t i = 0; i < script.size(); ++i) {
    if (!script[i].starts_with("#>")) updated.push_back(script[i]);
    updated.insert(updated.end(), below[i].begin(), below[i].end());
  }
  updated.insert(updated.end(), ending.begin(), ending.end());
  return updated;
}

Lines run_file(const Lines& lines, const std::string& name) {
  Lines updated;
  for (auto start = lines.begin(); start != lines.end();) {
    const auto end = std::find_if(start + 1, lines.end(),
                                  [](const std::string& line) { return line.starts_with("#---"); });
    const Lines script = run_script({start, end}, start - lines.begin(), name);
    updated.insert(updated.end(), script.begin(), script.end());
    start = end;
  }
  return updated;
}

std::vector<fs::path> scripts_in(const fs::path& folder) {
  std::vector<fs::path> paths;
  for (const fs::directory_entry& entry : fs::directory_iterator(root / folder)) {
    if (entry.path().extension() == ".net") paths.push_back(entry.path());
  }
  return paths;
}

/// The fixed parts of each text in messages.h.
std::vector<Lines> catalogue() {
  const std::string header = io::read_text(root / "frontend/messages.h");
  std::vector<Lines> messages;
  for (auto start = header.find("constexpr Text"); start != std::string::npos;
       start = header.find("constexpr Text", start + 1)) {
    const std::size_t first = header.find('"', start) + 1;
    std::string text = header.substr(first, header.find("\";", first) - first);
    for (auto hole = text.find("{}"); hole != std::string::npos; hole = text.find("{}"))
      text.replace(hole, 2, "\n");
    messages.push_back(split(text));
  }
  return messages;
}

void add_assertions(const syntax::Block& block, std::vector<Lines>& messages) {
  for (const syntax::Statement& statement : block) {
    if (const auto* layer = std::get_if<syntax::Layer>(&statement.form))
      add_assertions(layer->body, messages);
    if (const auto* loop = std::get_if<syntax::For>(&statement.form)) add_assertions(loop->body, messages);
    if (const auto* choice = std::get_if<syntax::If>(&statement.form)) {
      add_assertions(choice->then, messages);
      add_assertions(choice->otherwise, messages);
    }
    if (const auto* assertion = std::get_if<syntax::Assert>(&statement.form)) {
      const syntax::Expression& text = assertion->message.value();
      Lines& parts = messages.emplace_back();
      for (const syntax::Expression& part : text.children.empty() ? std::vector{text} : text.children) {
        if (part.kind == syntax::Expression::Kind::string) parts.push_back(part.text);
      }
    }
  }
}

bool has_in_order(const std::string& line, const Lines& parts) {
  std::size_t position = 0;
  for (const std::string& part : parts) {
    position = line.find(part, position);
    if (position == std::string::npos) return false;
    position += part.size();
  }
  return true;
}

TEST_CASE("each script gives the results that it holds") {
  const Folder folder;
  for (const fs::path& path : scripts_in("tests/frontend/files")) {
    CAPTURE(path);
    const Lines expected = split(io::read_text(path));
    const Lines actual = run_file(expected, path.filename());
    // The second run corrects the line numbers in notes, which the first may have moved.
    if (std::getenv("NETRUN_UPDATE_TESTS") != nullptr)
      io::write_file(path, join(run_file(actual, path.filename())));
    const auto [want, got] = std::mismatch(expected.begin(), expected.end(), actual.begin(), actual.end());
    CAPTURE(want - expected.begin() + 1);
    CHECK((got == actual.end() ? "" : *got) == (want == expected.end() ? "" : *want));
  }
}

TEST_CASE("every message has a file test") {
  std::vector<Lines> messages = catalogue();
  const std::size_t catalogued = messages.size();
  for (const fs::path& path : scripts_in("frontend/library")) {
    Diagnostics diagnostics;
    add_assertions(
        parse(std::make_shared<const ir::Source>(path.string(), io::read_text(path)), diagnostics).value(),
        messages);
  }
  REQUIRE(catalogued > 50);
  REQUIRE(messages.size() > catalogued + 20);

  Lines expectations;
  for (const fs::path& path : scripts_in("tests/frontend/files")) {
    for (const std::string& line : split(io::read_text(path))) {
      if (line.starts_with("#> ")) expectations.push_back(line);
    }
  }
  for (const Lines& parts : messages) {
    INFO(fmt::format("{}", fmt::join(parts, "...")));
    CHECK(std::any_of(expectations.begin(), expectations.end(),
                      [&](const std::string& line) { return has_in_order(line, parts); }));
  }
}

}  // namespace
}  // namespace netrun::frontend
