#pragma once

#include <netrun/tensor.h>

#include <filesystem>

namespace netrun::io {

/// The weights of a tensorrtx text file, by name. It stores no shapes or types, so each is a vector of f32.
Tensors read_wts(const std::filesystem::path& path);

}  // namespace netrun::io
