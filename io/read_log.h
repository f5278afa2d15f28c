#pragma once

#include <filesystem>
#include <set>
#include <vector>

namespace netrun::io {

/// While it lives, it lists the files that this thread reads.
class ReadLog {
 public:
  ReadLog();
  ReadLog(const ReadLog&) = delete;
  ReadLog& operator=(const ReadLog&) = delete;
  ~ReadLog();

  /// Adds a file to the thread's innermost log, if it has one.
  static void note(const std::filesystem::path& path);

  /// Absolute, and each once.
  std::vector<std::filesystem::path> paths() const { return {paths_.begin(), paths_.end()}; }

 private:
  ReadLog* outer_;
  std::set<std::filesystem::path> paths_;
};

}  // namespace netrun::io
