#pragma once

#include <netrun/tensor.h>

#include <filesystem>

namespace netrun::io {

/// The arrays of `numpy.savez` or `numpy.savez_compressed`, by name.
Tensors read_npz(const std::filesystem::path& path);

}  // namespace netrun::io
