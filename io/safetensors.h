#pragma once

#include <netrun/tensor.h>

#include <filesystem>

namespace netrun::io {

/// Every tensor of the file, by name. They view the mapped file, so this takes no time and no memory.
Tensors read_safetensors(const std::filesystem::path& path);

/// From a `model.safetensors.index.json`: the name of the file beside it that holds each tensor.
std::map<std::string, std::string> read_shard_index(const std::filesystem::path& path);

void write_safetensors(const std::filesystem::path& path, const Tensors& tensors);

}  // namespace netrun::io
