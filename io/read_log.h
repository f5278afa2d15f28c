#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <memory>
#include <set>
#include <vector>

namespace netrun::io {

/// A file as it was when it was mapped.
struct Mapping {
  std::filesystem::path path;
  struct stat status{};
  std::weak_ptr<std::byte> data;

  /// Whether the mapping is still in use, and its file has been written over. Renaming another file to its
  /// path does no harm.
  bool is_stale() const;
};

/// While it lives, it lists the files that this thread reads.
class ReadLog {
 public:
  ReadLog();
  ReadLog(const ReadLog&) = delete;
  ReadLog& operator=(const ReadLog&) = delete;
  ~ReadLog();

  /// Adds a file to the thread's innermost log, if it has one.
  static void note(const std::filesystem::path& path);
  static void note(Mapping mapping);

  /// Absolute, and each once.
  std::vector<std::filesystem::path> paths() const { return {paths_.begin(), paths_.end()}; }
  const std::vector<Mapping>& mappings() const { return mappings_; }

 private:
  ReadLog* outer_;
  std::set<std::filesystem::path> paths_;
  std::vector<Mapping> mappings_;
};

}  // namespace netrun::io
