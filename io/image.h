#pragma once

#include <netrun/tensor.h>

#include <filesystem>

namespace netrun::io {

/// A JPEG or PNG as RGB, `u8[height, width, 3]`, turned upright as its EXIF orientation says. Alpha is
/// dropped.
Tensor read_image(const std::filesystem::path& path);

}  // namespace netrun::io
