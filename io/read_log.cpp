#include "io/read_log.h"

#include <utility>

namespace netrun::io {
namespace {

thread_local ReadLog* innermost = nullptr;

}  // namespace

ReadLog::ReadLog() : outer_(std::exchange(innermost, this)) {}

ReadLog::~ReadLog() { innermost = outer_; }

void ReadLog::note(const std::filesystem::path& path) {
  if (innermost != nullptr) innermost->paths_.insert(std::filesystem::absolute(path));
}

}  // namespace netrun::io
