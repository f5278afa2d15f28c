#pragma once

#include <netrun/files.h>
#include <netrun/options.h>

#include "backend/running/execution.h"

// Files for a network's inputs and outputs. `Network` and `Context` document each function.

namespace netrun::api {

enum class FileKind : std::uint8_t { npy, safetensors, image, raw, unknown };

/// By the extension.
FileKind kind_of(const std::filesystem::path& path);

Tensors load_inputs(const ir::Graph& graph, const Files& files, const Dims& given);
void check_output_files(const ir::Graph& graph, const Files& files);
void save_outputs(backend::Execution& execution, const Files& files);

/// Throws unless `name` is an output that has the tensor's shape at `dims`.
void check_expected(const ir::Graph& graph, const Dims& dims, const std::string& name, const Tensor& tensor);

}  // namespace netrun::api
