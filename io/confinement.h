#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace netrun::io {

/// What a script or a model may read. A refusal is an `Error` that is the same whether or not the file
/// exists.
class Confinement {
 public:
  /// Allows everything, as does the other constructor with no list.
  Confinement() = default;
  /// Each of `readable` is a file, a folder, `hf://`, `hf://owner` or `hf://owner/name`.
  explicit Confinement(const std::optional<std::vector<std::string>>& readable);

  bool is_active() const { return is_active_; }

  /// A symbolic link counts as what it leads to. Devices and pipes are refused, since reading one may never
  /// end.
  void check_path(const std::filesystem::path& path) const;
  /// `repository` is `owner/name`.
  void check_repository(const std::string& repository) const;

 private:
  bool is_active_ = false;
  std::vector<std::filesystem::path> paths_;
  /// Each is empty or ends in a slash.
  std::vector<std::string> repository_prefixes_;
};

/// Whether `path` is `folder` or lies below it, going by their names alone.
bool is_inside(const std::filesystem::path& path, const std::filesystem::path& folder);

}  // namespace netrun::io
