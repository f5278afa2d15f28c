#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace netrun::io {

/// Class names from the `id2label` of a Hugging Face `config.json`, a JSON list, or one name a line.
std::vector<std::string> read_labels(const std::filesystem::path& path);

}  // namespace netrun::io
