#include "io/checkpoint.h"

#include <fmt/ranges.h>
#include <netrun/checkpoint.h>

#include <cstring>

#include "io/weight_names.h"

namespace netrun {
namespace {

/// The tree is walked recursively, so deeper parts of a name stay joined.
constexpr int max_depth = 32;

struct InNumericOrder {
  bool operator()(const std::string& a, const std::string& b) const {
    const int order = ::strverscmp(a.c_str(), b.c_str());
    return order != 0 ? order < 0 : a < b;
  }
};

struct Scope {
  std::string tensor;
  std::map<std::string, Scope, InNumericOrder> members;

  bool operator==(const Scope& other) const { return tensor == other.tensor && members == other.members; }
};

Scope& find_scope(Scope& scope, const std::string& path, int depth) {
  const std::size_t dot = depth < max_depth ? path.find('.') : std::string::npos;
  Scope& member = scope.members[path.substr(0, dot)];
  return dot == std::string::npos ? member : find_scope(member, path.substr(dot + 1), depth + 1);
}

WeightTree join_only_member(WeightTree tree) {
  if (!tree.tensor.empty() || tree.members.size() != 1) return tree;
  WeightTree member = std::move(tree.members[0]);
  member.name.insert(0, tree.name + (member.name.starts_with('[') ? "" : "."));
  return member;
}

std::vector<WeightTree> list_members(const Scope& scope) {
  std::vector<WeightTree> trees;
  for (auto first = scope.members.begin(); first != scope.members.end();) {
    auto last = first;
    const auto continues = [&](const auto& next) {
      return next != scope.members.end() && io::is_numbered(last->first) &&
             next->first == std::to_string(std::stoi(last->first) + 1) && next->second == first->second;
    };
    while (continues(std::next(last))) ++last;
    const std::string name =
        last == first ? io::spell_part(first->first) : fmt::format("[{}..{}]", first->first, last->first);
    trees.push_back(join_only_member({name, first->second.tensor, list_members(first->second)}));
    first = std::next(last);
  }
  return trees;
}

}  // namespace

bool is_checkpoint(const std::string& source) {
  std::error_code ignored;
  return source.starts_with("hf://") || std::filesystem::is_directory(source, ignored) ||
         io::has_checkpoint_extension(source);
}

Tensors load_checkpoint(const std::string& source) {
  Tensors tensors = io::read_checkpoint(source).tensors;
  // They view files, which the caller may write over.
  for (auto& [name, tensor] : tensors) tensor = tensor.copy();
  return tensors;
}

std::vector<WeightInfo> list_checkpoint(const std::string& source) {
  std::vector<WeightInfo> weights;
  for (const auto& [name, tensor] : io::read_checkpoint(source).tensors)
    weights.push_back({name, tensor.type(), tensor.shape(), tensor.size(), tensor.bytes()});
  return weights;
}

std::vector<WeightTree> arrange_weights(const std::vector<WeightInfo>& weights) {
  Scope root;
  for (const WeightInfo& weight : weights)
    find_scope(root, weight.name, 0).tensor = fmt::format("{}{}", to_string(weight.type), weight.shape);
  return list_members(root);
}

}  // namespace netrun
