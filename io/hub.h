#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

// The Hugging Face hub, through its standard cache and its own client.

namespace netrun::io {

inline constexpr std::string_view hub_scheme = "hf://";

struct HubFile {
  std::string owner;
  std::string name;
  std::string revision = "main";
  std::string file;

  std::string repository() const { return owner + '/' + name; }
};

/// Reads `hf://owner/name[@revision][/file]`, and refuses names that could leave the cache or be taken for
/// options. Nothing if `reference` does not start with the scheme.
std::optional<HubFile> parse_hub_address(std::string_view reference, std::string_view default_file);

std::optional<std::filesystem::path> find_cached(const HubFile& wanted);

/// Runs `hf download`, which shows its progress on standard error.
std::filesystem::path download(const HubFile& wanted);

}  // namespace netrun::io
