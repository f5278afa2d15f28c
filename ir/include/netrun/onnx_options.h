#pragma once

#include <netrun/tensor.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

namespace netrun {

/// The sizes that an open dimension may take, both ends included.
struct DimRange {
  std::int64_t min = 1;
  /// Without one, each size is compiled on first use.
  std::optional<std::int64_t> max;
};

/// How an ONNX model becomes a script.
struct OnnxOptions {
  /// For open dimensions, by name. One that has no range takes whatever size the inputs give it.
  std::map<std::string, DimRange> ranges;
  /// The sizes to tune for, where the inputs do not give them.
  std::map<std::string, std::int64_t> sizes;
  /// A script whose layers and plugins supply the operators of the same names.
  std::filesystem::path layers;
  /// Gives each of the model's tensors a statement of its own, and its name.
  bool keep_names = false;
  /// Is asked for each input whose shape the model leaves open, or whose elements decide axes or shapes. The
  /// script then asserts that the input has those elements.
  std::function<std::optional<Tensor>(const std::string& name)> read_input;

  /// Whether the dimension has a range with an upper end.
  bool has_limit(const std::string& name) const { return ranges.contains(name) && ranges.at(name).max; }
};

}  // namespace netrun
