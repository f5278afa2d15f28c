#include "io/temporary_folder.h"

#include <fmt/format.h>
#include <netrun/error.h>

#include <cstdlib>
#include <filesystem>

namespace netrun::io {

namespace fs = std::filesystem;

TemporaryFolder::TemporaryFolder() : path_((fs::temp_directory_path() / "netrun-XXXXXX").string()) {
  if (::mkdtemp(path_.data()) == nullptr) throw Error(fmt::format("cannot make the folder '{}'", path_));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string TemporaryFolder::file(const char* name) const {
  return fs::absolute(fs::path(path_) / name).string();
}

}  // namespace netrun::io
