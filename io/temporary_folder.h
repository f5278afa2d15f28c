#pragma once

#include <string>

namespace netrun::io {

/// A new folder that only this user can read, and that goes with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  /// An absolute path, which no program takes for an option.
  std::string file(const char* name) const;

 private:
  std::string path_;
};

}  // namespace netrun::io
