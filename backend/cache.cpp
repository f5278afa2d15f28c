#include "backend/cache.h"

#include <fmt/format.h>
#include <netrun/error.h>
#include <xxhash.h>

#include <filesystem>

#include "io/file.h"
#include "io/process.h"

namespace netrun::backend {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t digest_size = 32;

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

fs::path cache_folder(std::string_view kind) {
  if (auto folder = io::path_from_environment("NETRUN_CACHE_DIR")) return *folder / kind;
  if (auto folder = io::path_from_environment("XDG_CACHE_HOME")) return *folder / "netrun" / kind;
  if (auto folder = io::path_from_environment("HOME")) return *folder / ".cache" / "netrun" / kind;
  return {};
}

std::optional<std::string> cache_get(std::string_view kind, std::string_view key) {
  return read_entry(cache_folder(kind), key);
}

void cache_put(std::string_view kind, std::string_view key, std::string_view contents) {
  write_entry(cache_folder(kind), key, contents);
}

std::optional<std::string> read_entry(const fs::path& folder, std::string_view key) {
  const fs::path path = folder / digest(key);
  std::error_code ignored;
  if (folder.empty() || !fs::is_regular_file(path, ignored)) return std::nullopt;
  try {
    const io::MappedFile file = io::map_file(path);
    if (file.size < digest_size) return std::nullopt;
    const std::string_view contents = file.text().substr(digest_size);
    if (!file.text().starts_with(checksum(key, contents))) return std::nullopt;
    return std::string(contents);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void write_entry(const fs::path& folder, std::string_view key, std::string_view contents) {
  if (folder.empty()) return;
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  try {
    io::write_file(folder / digest(key), checksum(key, contents).append(contents));
  } catch (const Error&) {
    return;
  }
}

}  // namespace netrun::backend
