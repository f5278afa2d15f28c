#pragma once

#include <netrun/onnx_options.h>

#include <filesystem>
#include <string>

#include "io/confinement.h"

namespace netrun::onnx {

struct Imported {
  std::string script;
  /// What belongs in the file that the script's `weights` names. Empty if it names none.
  Tensors weights;
};

/// The weights file that goes with a script.
inline std::filesystem::path weights_path(std::filesystem::path script) {
  return script.replace_extension(".safetensors");
}

}  // namespace netrun::onnx

/// The module's entry point. The paths in the script are right if it is saved as `script`.
extern "C" void netrun_import_onnx(const std::filesystem::path& model, const std::filesystem::path& script,
                                   const netrun::OnnxOptions& options,
                                   const netrun::io::Confinement& confinement,
                                   netrun::onnx::Imported& result);
