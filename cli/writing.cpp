#include "cli/writing.h"

#include <fmt/format.h>
#include <netrun/checkpoint.h>
#include <netrun/editing.h>
#include <netrun/spelling.h>

#include <iostream>
#include <iterator>

#include "cli/table.h"

namespace netrun::cli {
namespace {

namespace fs = std::filesystem;

/// A folder stands for all the scripts under it, apart from hidden folders.
std::vector<fs::path> scripts_at(const fs::path& path) {
  if (!fs::is_directory(path)) return {path};
  std::vector<fs::path> scripts;
  for (fs::recursive_directory_iterator entry(path), end; entry != end; ++entry) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->path().extension() == ".net" && entry->is_regular_file()) {
      scripts.push_back(entry->path());
    }
  }
  std::ranges::sort(scripts);
  return scripts;
}

bool format_standard_input(bool only_check) {
  const std::string script(std::istreambuf_iterator<char>(std::cin), {});
  const std::string formatted = format_script(script, "<stdin>");
  if (!only_check) fmt::print("{}", formatted);
  return !only_check || formatted == script;
}

bool format_one(const fs::path& script, bool only_check) {
  try {
    if (script == "-") return format_standard_input(only_check);
    if (!format_file(script, only_check)) return true;
    fmt::print("{} {}\n", only_check ? "Would reformat" : "Reformatted", script.string());
    return !only_check;
  } catch (const Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return false;
  }
}

void add_tree(Table& table, const WeightTree& tree, const std::string& branch, const std::string& trunk) {
  table.add({branch + tree.name, tree.tensor});
  for (const WeightTree& member : tree.members) {
    const bool is_last = &member == &tree.members.back();
    add_tree(table, member, trunk + (is_last ? "└─ " : "├─ "), trunk + (is_last ? "   " : "│  "));
  }
}

}  // namespace

bool format_scripts(const Arguments& arguments) {
  bool passed = true;
  for (const std::string& path : arguments.scripts) {
    for (const fs::path& script : scripts_at(path)) passed &= format_one(script, arguments.only_check);
  }
  return passed;
}

bool serve_on_standard_streams() {
  // This gives `cin` a buffer of its own, so that the server can see whether more edits are waiting.
  std::ios::sync_with_stdio(false);
  return serve_editor(std::cin, std::cout);
}

void list_weights(const Arguments& arguments) {
  const std::vector<WeightInfo> weights = list_checkpoint(arguments.file);
  if (arguments.json) return print_json(weights);
  Table table("<<");
  for (const WeightTree& tree : arrange_weights(weights)) add_tree(table, tree, "", "");
  table.print();
  std::size_t elements = 0;
  std::size_t bytes = 0;
  for (const WeightInfo& weight : weights) {
    elements += weight.elements;
    bytes += weight.bytes;
  }
  fmt::print("\n{}, {}, {}\n", count_of(weights.size(), "tensor"), count_of(elements, "element"),
             spell_bytes(bytes));
}

}  // namespace netrun::cli
