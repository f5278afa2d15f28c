#pragma once

#include <filesystem>
#include <string_view>

namespace netrun::io {

/// The local file that `reference` names. A plain path is taken relative to `folder`.
/// `hf://owner/name[@revision][/file]` is looked up in the Hugging Face cache; on a miss, `hf download`
/// fetches it and shows its progress on standard error.
std::filesystem::path locate(std::string_view reference, const std::filesystem::path& folder,
                             std::string_view default_file = "model.safetensors");

/// Whether `reference` is an `hf://` address that names no file.
bool is_repository(std::string_view reference);

/// Whether the file that `reference` names is there without a download.
bool is_at_hand(std::string_view reference, const std::filesystem::path& folder);

/// Whether `locate` would download. The index of a file's shards stands for the file.
bool needs_download(std::string_view reference, std::string_view default_file = "model.safetensors");

}  // namespace netrun::io
