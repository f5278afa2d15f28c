#include "io/confinement.h"

#include <fmt/format.h>
#include <netrun/error.h>

#include <algorithm>

#include "io/hub.h"

namespace netrun::io {
namespace {

namespace fs = std::filesystem;

std::string repository_prefix(const std::string& address) {
  std::string prefix = address.substr(hub_scheme.size());
  if (!prefix.empty() && !prefix.ends_with('/')) prefix += '/';
  if (prefix.find('@') != std::string::npos || std::ranges::count(prefix, '/') > 2)
    throw Error(
        fmt::format("cannot allow '{}': only a whole repository or an owner can be allowed", address));
  return prefix;
}

fs::path real_path(const std::string& allowed) {
  std::error_code error;
  fs::path path = fs::canonical(allowed, error);
  if (error) throw Error(fmt::format("cannot allow '{}': {}", allowed, error.message()));
  return path;
}

[[noreturn]] void refuse_to_read(const std::string& name) {
  throw Error(fmt::format("cannot read '{}': it is outside what this network is allowed to read", name));
}

}  // namespace

Confinement::Confinement(const std::optional<std::vector<std::string>>& readable)
    : is_active_(readable.has_value()) {
  if (!readable) return;
  for (const std::string& allowed : *readable) {
    if (allowed.starts_with(hub_scheme)) {
      repository_prefixes_.push_back(repository_prefix(allowed));
    } else {
      paths_.push_back(real_path(allowed));
    }
  }
}

void Confinement::check_path(const fs::path& path) const {
  if (!is_active_) return;
  std::error_code error;
  const fs::path real = fs::weakly_canonical(fs::current_path() / path, error);
  const auto holds = [&](const fs::path& allowed) { return is_inside(real, allowed); };
  // The system would stop at a zero byte, and so open another file than the one that was checked.
  if (error || path.string().find('\0') != std::string::npos || std::ranges::none_of(paths_, holds))
    refuse_to_read(path.string());
  if (fs::is_other(real, error))
    throw Error(fmt::format("cannot read '{}': it is not a regular file", path.string()));
}

void Confinement::check_repository(const std::string& repository) const {
  const auto covers = [&](const std::string& prefix) { return (repository + '/').starts_with(prefix); };
  if (is_active_ && std::ranges::none_of(repository_prefixes_, covers))
    refuse_to_read(std::string(hub_scheme) + repository);
}

bool is_inside(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace netrun::io
