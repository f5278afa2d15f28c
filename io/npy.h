#pragma once

#include <netrun/tensor.h>

#include <filesystem>

#include "io/file.h"

namespace netrun::io {

/// Reads every version of NumPy's format, in either byte order and either axis order.
Tensor read_npy(const std::filesystem::path& path);
/// The same for a file's bytes. An `Error` gives only the cause.
Tensor decode_npy(const MappedFile& file);

/// NumPy has no bf16 or fp8, so those are written as f32, which holds them exactly.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace netrun::io
