#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

// The disk cache, shared safely by threads and processes. It lies in NETRUN_CACHE_DIR, else in
// XDG_CACHE_HOME/netrun, else in ~/.cache/netrun.

namespace netrun::backend {

/// XXH3's 128 bits, as 32 hexadecimal digits.
std::string digest(std::span<const std::byte> bytes);
std::string digest(std::string_view text);

/// `kind` names a folder, and `key` is any text. A damaged entry is a miss.
std::optional<std::string> cache_get(std::string_view kind, std::string_view key);

/// Does nothing if the cache cannot be written, since a run is right without it.
void cache_put(std::string_view kind, std::string_view key, std::string_view contents);

/// Where the entries of a kind lie; empty if the environment names no place.
std::filesystem::path cache_folder(std::string_view kind);

/// The same two for any folder. An empty path holds nothing.
std::optional<std::string> read_entry(const std::filesystem::path& folder, std::string_view key);
void write_entry(const std::filesystem::path& folder, std::string_view key, std::string_view contents);

}  // namespace netrun::backend
