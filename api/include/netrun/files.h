#pragma once

#include <netrun/tensor.h>

#include <filesystem>
#include <map>
#include <string>

namespace netrun {

/// Files by the name of an input or output.
using Files = std::map<std::string, std::filesystem::path>;

/// Whether the name is that of a raw buffer, which has no type or shape of its own.
bool is_raw_file(const std::filesystem::path& path);

/// Reads `.npy`, `.safetensors`, or a JPEG or PNG as `u8[height, width, 3]`. `name` picks among the tensors
/// of a `.safetensors` file that holds several.
Tensor load_tensor(const std::filesystem::path& path, const std::string& name = {});

/// Writes `.npy`, or `.safetensors` with the tensor under `name`.
void save_tensor(const std::filesystem::path& path, const Tensor& tensor, const std::string& name = "tensor");

/// Throws the `Error` that writing to `path` would, so that a long job can fail before it starts.
void check_writable(const std::filesystem::path& path);

}  // namespace netrun
