#include "frontend/onnx/problems.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "frontend/onnx/names.h"

namespace netrun::onnx {

void Problems::add_unknown(const Node& node) {
  has_unknown_ = true;
  add(node, "");
}

void Problems::add(const Node& node, const std::string& detail) {
  const std::string type = printable(node.full_type());
  auto entry = std::ranges::find_if(
      operators_, [&](const Entry& other) { return other.type == type && other.detail == detail; });
  if (entry == operators_.end()) {
    const std::string& name = node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
    entry = operators_.insert(entry, {type, detail, printable(name)});
  }
  ++entry->count;
}

void Problems::add(std::string text) { others_.push_back(std::move(text)); }

Error Problems::error(const std::string& file) const {
  Diagnostic diagnostic{.file = file, .notes = others_};
  std::set<std::string> types;
  for (const Entry& entry : operators_) {
    types.insert(entry.type);
    const std::string more = entry.count > 1 ? fmt::format(" and {} more", entry.count - 1) : "";
    diagnostic.notes.push_back(
        fmt::format("{}{} (node '{}'{})", entry.type, printable(entry.detail), entry.first_node, more));
  }
  if (types.empty()) {
    diagnostic.message = diagnostic.notes.at(0);
    diagnostic.notes.erase(diagnostic.notes.begin());
    return Error(diagnostic);
  }
  diagnostic.message =
      fmt::format("unsupported operator{}: {}", types.size() > 1 ? "s" : "", fmt::join(types, ", "));
  if (has_unknown_)
    diagnostic.notes.emplace_back(
        "a layer or a plugin of an operator's name can supply it: --layers FILE.net, --plugin LIBRARY");
  return Error(diagnostic);
}

}  // namespace netrun::onnx
