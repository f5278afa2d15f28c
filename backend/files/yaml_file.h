#pragma once

#include <yaml-cpp/yaml.h>

#include <memory>
#include <string>

#include "ir/location.h"

namespace netrun::backend {

/// A YAML document that people may have edited. Unlike YAML itself, it takes tabs for indentation, and names
/// a curly quote or a no-break space rather than making it part of a value.
class YamlFile {
 public:
  /// A syntax error's message starts with `complaint`.
  YamlFile(const ir::Source& source, const std::string& complaint);

  const YAML::Node& root() const { return root_; }
  ir::Location locate(const YAML::Node& node) const { return locate(node.Mark()); }
  [[noreturn]] void fail(const YAML::Node& node, std::string message) const;

 private:
  ir::Location locate(const YAML::Mark& mark) const;
  void parse(const ir::Source& source, const std::string& complaint);
  void check_aliases() const;

  /// With its tabs expanded.
  std::shared_ptr<const ir::Source> source_;
  YAML::Node root_;
};

/// Writes a user's name as a key, in quotes unless it is plain.
void emit_key(YAML::Emitter& out, const std::string& name);

}  // namespace netrun::backend
