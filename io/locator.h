#pragma once

#include <filesystem>
#include <string_view>

#include "io/confinement.h"

namespace netrun::io {

/// What a repository or a folder of weights stands for.
inline constexpr std::string_view default_weights = "model.safetensors";

/// Finds the files that a script names, by a path or by `hf://owner/name[@revision][/file]`. Every call
/// refuses what lies outside the confinement before it looks at it.
class Locator {
 public:
  /// Paths are relative to `folder`.
  explicit Locator(std::filesystem::path folder = {}, Confinement confinement = {})
      : folder_(std::move(folder)), confinement_(std::move(confinement)) {}

  /// The local file, which is downloaded if the hub's cache lacks it.
  std::filesystem::path locate(std::string_view reference,
                               std::string_view default_file = default_weights) const;

  /// Whether `reference` is a folder, or an `hf://` address that names no file.
  bool is_collection(std::string_view reference) const;

  /// Whether the file is there without a download.
  bool is_at_hand(std::string_view reference) const;

 private:
  std::filesystem::path folder_;
  Confinement confinement_;
};

/// Whether `locate` would download. The index of a file's shards stands for the file.
bool needs_download(std::string_view reference, std::string_view default_file = default_weights);

}  // namespace netrun::io
