#pragma once

#include <netrun/onnx_options.h>

#include <filesystem>

#include "frontend/frontend.h"

namespace netrun::api {

/// Imports a model and evaluates its script, which diagnostics name as `model.onnx.net`.
frontend::Compiled compile_onnx(const std::filesystem::path& model, const OnnxOptions& onnx,
                                frontend::Options options);

/// The names of an imported graph's dimensions to which `onnx` gave no range.
std::vector<std::string> open_dimensions(const ir::Graph& graph, const OnnxOptions& onnx);
Diagnostic open_dimension_warning(const std::string& name);

/// For a network that is not read from ONNX.
void refuse_onnx_options(const OnnxOptions& onnx);

}  // namespace netrun::api
