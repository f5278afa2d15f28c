#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace netrun::backend {

/// What `netrun calibrate` writes, or what a calibration cache of TensorRT says.
struct RangesFile {
  struct Tensor {
    std::string name;
    ir::Range range;
    ir::Location location;
  };
  struct Layer {
    std::string name;
    /// For people. It is written as a comment, and not read back.
    std::string reason;
    ir::Location location;
  };

  /// `int8` or `fp8`.
  std::optional<std::string> precision;
  std::vector<Tensor> tensors;
  /// These stay in 16 bits.
  std::vector<Layer> kept;
  /// Such a cache also names tensors that only TensorRT has.
  bool is_from_tensorrt = false;
};

RangesFile read_ranges_file(const std::filesystem::path& path);

/// `remark` becomes a comment at the top.
void write_ranges_file(const std::filesystem::path& path, const RangesFile& file, const std::string& remark);

}  // namespace netrun::backend
