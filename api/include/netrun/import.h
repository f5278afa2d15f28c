#pragma once

#include <netrun/onnx_options.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace netrun {

/// Whether the name ends in `.onnx`.
bool is_onnx_file(const std::filesystem::path& path);

/// Writes an ONNX model as a script, and its weights beside that as a `.safetensors` file. Returns the paths
/// that it wrote. `Network::from_file` runs the same script without writing it. `readable` is as in
/// `ScriptOptions`.
std::vector<std::filesystem::path> import_onnx(const std::filesystem::path& model,
                                               const std::filesystem::path& script,
                                               const OnnxOptions& options = {},
                                               const std::optional<std::vector<std::string>>& readable = {});

}  // namespace netrun
