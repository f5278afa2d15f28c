#pragma once

#include <filesystem>
#include <string>

#include "backend/device.h"

// docs/engines.md gives the format.

namespace netrun::backend {

struct EngineFile {
  /// As the front end made it, with its weights.
  ir::Graph graph;
  /// What the tactics and binaries are for: `Device::target()`.
  std::string target;
  /// The text of a tactics file.
  std::string tactics;
  Binaries binaries;
};

/// Whether the file starts as an engine does; false if it cannot be read.
bool is_engine_file(const std::filesystem::path& path);

/// The weights stay mapped. A truncated, altered or newer file is an `Error`.
EngineFile read_engine_file(const std::filesystem::path& path);

void write_engine_file(const std::filesystem::path& path, const EngineFile& engine);

}  // namespace netrun::backend
