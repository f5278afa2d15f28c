#include "io/read_log.h"

#include <tuple>
#include <utility>

namespace netrun::io {
namespace {

thread_local ReadLog* innermost = nullptr;

}  // namespace

bool Mapping::is_stale() const {
  struct stat now{};
  if (data.expired() || ::stat(path.c_str(), &now) != 0) return false;
  const auto identity = [](const struct stat& file) { return std::pair(file.st_dev, file.st_ino); };
  const auto version = [](const struct stat& file) {
    return std::tuple(file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
  };
  return identity(now) == identity(status) && version(now) != version(status);
}

ReadLog::ReadLog() : outer_(std::exchange(innermost, this)) {}

ReadLog::~ReadLog() { innermost = outer_; }

void ReadLog::note(const std::filesystem::path& path) {
  if (innermost != nullptr) innermost->paths_.insert(std::filesystem::absolute(path));
}

void ReadLog::note(Mapping mapping) {
  if (innermost != nullptr) innermost->mappings_.push_back(std::move(mapping));
}

}  // namespace netrun::io
