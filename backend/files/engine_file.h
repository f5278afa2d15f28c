#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "backend/device.h"

// docs/engines.md gives the format.

namespace netrun::backend {

/// Bytes by their checksums.
using FileData = std::map<std::string, Tensor>;

struct EngineFile {
  /// As the front end made it, with its weights.
  ir::Graph graph;
  /// What the tactics and binaries are for: `Device::target()`.
  std::string target;
  /// The text of a tactics file.
  std::string tactics;
  Binaries binaries;
  /// From `ImageWriter`, by the position of a plan in `tactics`. Another release's are left out on reading.
  std::map<std::size_t, std::string> images;
  /// What they refer to.
  FileData data;
};

/// As `f16 64 3 7 7`.
std::string describe_type(const Tensor& tensor);
/// A tensor of such a type over the bytes of `data`, or else of zeros. A misfit is an `Error`.
Tensor tensor_of_type(const std::string& description, const std::optional<Tensor>& data);

/// Whether the file starts as an engine does; false if it cannot be read.
bool is_engine_file(const std::filesystem::path& path);

/// A truncated, altered or newer file is an `Error`.
EngineFile read_engine_file(const std::filesystem::path& path);

void write_engine_file(const std::filesystem::path& path, const EngineFile& engine);

}  // namespace netrun::backend
