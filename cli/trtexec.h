#pragma once

#include "cli/arguments.h"

// The flags of TensorRT's trtexec, which `build` and `bench` accept.

namespace netrun::cli {

inline constexpr const char* trtexec_help = R"(

It also takes trtexec's --onnx, --loadEngine, --saveEngine, --loadInputs,
--fp16, --bf16, --int8, --fp8, --best, --calib, --shapes, --minShapes, --optShapes and --maxShapes.)";

/// Rewrites the flags that have a counterpart among netrun's own, and moves the shapes to `shapes`. The first
/// word is the command.
std::vector<std::string> translate_trtexec(const std::vector<std::string>& words, StatedShapes& shapes);

/// The dimensions to run at: those of `--dim` and `--shapes`, and else those of `--optShapes`.
Dims dims_to_run(const Arguments& arguments, const Signature& signature);
/// The dimensions to pin in a build, of those that are `settled` for the run.
Dims dims_to_tune(const Arguments& arguments, const Signature& signature, const Dims& settled);

/// Reads the network. The stated shapes set the ranges of an ONNX model's open dimensions, and must lie
/// within those of a script or an engine.
Network read_with_shapes(const Arguments& arguments);

}  // namespace netrun::cli
