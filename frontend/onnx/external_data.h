#pragma once

#include <netrun/tensor.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "io/confinement.h"
#include "io/file.h"

namespace netrun::onnx {

/// The files that hold a large model's tensors. A model can name only those inside its own folder.
class ExternalData {
 public:
  ExternalData(std::filesystem::path model, io::Confinement confinement)
      : model_(std::move(model)), confinement_(std::move(confinement)) {}

  /// `place` has ONNX's keys: `location`, and perhaps `offset` and `length`.
  Tensor read(const std::map<std::string, std::string>& place, Type type,
              const std::vector<std::int64_t>& shape);

 private:
  std::filesystem::path resolve(const std::string& location) const;

  std::filesystem::path model_;
  io::Confinement confinement_;
  std::map<std::string, io::MappedFile> files_;
};

// A negative extent, or a count that overflows, is an `Error`.

std::int64_t element_count(const std::vector<std::int64_t>& shape);
std::int64_t byte_count(Type type, const std::vector<std::int64_t>& shape);

}  // namespace netrun::onnx
