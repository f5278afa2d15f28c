#pragma once

#include <netrun/error.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/confinement.h"
#include "ir/graph.h"

namespace netrun::frontend {

struct Options {
  /// Values for the script's `const` settings, as typed after `--set NAME=`. An unknown name is an error.
  std::map<std::string, std::string> settings;
  /// Replaces the source of the script's `weights`: a path (relative to the working directory), an hf://
  /// URL or "random".
  std::optional<std::string> weights;
  /// Replaces it with tensors in memory.
  std::optional<Tensors> weight_tensors;
  /// Replaces the script's `precision`, and is spelt as there.
  std::optional<std::string> precision;
  /// Of `random` weights.
  std::uint64_t seed = 0;
  /// Of the files that the script itself names.
  io::Confinement confinement{};
};

struct Compiled {
  ir::Graph graph;
  std::vector<Diagnostic> warnings;
};

/// Evaluates a script. Throws an `Error` that holds every diagnostic if any of them is an error.
Compiled compile_file(const std::filesystem::path& path, const Options& options = {});

/// `path` names the text in diagnostics, and the script's own paths are relative to its folder.
Compiled compile_string(std::string text, const Options& options = {},
                        const std::filesystem::path& path = "<script>");

}  // namespace netrun::frontend
