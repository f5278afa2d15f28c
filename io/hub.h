#pragma once

#include <filesystem>
#include <string_view>

namespace netrun::io {

/// The local file that `reference` names. A plain path is taken relative to `folder`.
/// `hf://owner/name[@revision][/file]` is looked up in the Hugging Face cache; on a miss, `hf download`
/// fetches it and shows its progress on standard error.
std::filesystem::path locate(std::string_view reference, const std::filesystem::path& folder,
                             std::string_view default_file = "model.safetensors");

}  // namespace netrun::io
