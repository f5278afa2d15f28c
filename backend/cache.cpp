#include "backend/cache.h"

#include <fmt/format.h>
#include <netrun/error.h>
#include <xxhash.h>

#include <cstdlib>
#include <filesystem>

#include "io/file.h"

namespace netrun::backend {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t digest_size = 32;

std::optional<fs::path> path_from_environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<fs::path> cache_folder() {
  if (auto folder = path_from_environment("NETRUN_CACHE_DIR")) return folder;
  if (auto folder = path_from_environment("XDG_CACHE_HOME")) return *folder / "netrun";
  if (auto folder = path_from_environment("HOME")) return *folder / ".cache" / "netrun";
  return std::nullopt;
}

std::optional<fs::path> entry_path(std::string_view kind, std::string_view key) {
  const auto folder = cache_folder();
  if (!folder) return std::nullopt;
  return *folder / kind / digest(key);
}

/// Covers the key too, so that an entry under another's name is a miss.
std::string checksum(std::string_view key, std::string_view contents) {
  return digest(digest(key) + digest(contents));
}

}  // namespace

std::string digest(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string digest(std::string_view text) { return digest(std::as_bytes(std::span(text))); }

std::optional<std::string> cache_get(std::string_view kind, std::string_view key) {
  const auto path = entry_path(kind, key);
  std::error_code ignored;
  if (!path || !fs::is_regular_file(*path, ignored)) return std::nullopt;
  try {
    const io::MappedFile file = io::map_file(*path);
    if (file.size < digest_size) return std::nullopt;
    const std::string_view contents = file.text().substr(digest_size);
    if (!file.text().starts_with(checksum(key, contents))) return std::nullopt;
    return std::string(contents);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void cache_put(std::string_view kind, std::string_view key, std::string_view contents) {
  const auto path = entry_path(kind, key);
  if (!path) return;
  std::error_code ignored;
  fs::create_directories(path->parent_path(), ignored);
  try {
    io::write_file(*path, checksum(key, contents).append(contents));
  } catch (const Error&) {
    return;
  }
}

}  // namespace netrun::backend
