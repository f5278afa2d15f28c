#pragma once

#include <netrun/plugin_abi.h>

#include "ir/plugin/call.h"

namespace netrun::ir {

/// The layout of a value in a format. A tensor of too low a rank for it is linear.
Layout plugin_layout(Format format, const Value& value);

/// Each dimension that the ports and fields use, at its greatest.
Dims largest_dimensions(const PluginCall& call, std::span<const Value> ports);

/// A call's tensors as the C interface describes them, at one value of the dimensions.
class PluginPorts {
 public:
  /// Takes the formats from `call`.
  PluginPorts(const PluginCall& call, std::span<const Value> ports, std::size_t input_count,
              const Dims& dimensions, bool on_gpu);
  PluginPorts(const PluginPorts&) = delete;
  PluginPorts& operator=(const PluginPorts&) = delete;

  const NetrunPorts& get() const { return ports_; }
  std::span<NetrunTensor> tensors() { return tensors_; }

 private:
  /// What a `NetrunTensor` points to.
  struct Arrays {
    std::string name;
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> min_shape;
    std::vector<std::int64_t> max_shape;
    std::vector<std::int64_t> strides;
  };

  std::vector<Arrays> arrays_;
  std::vector<NetrunTensor> tensors_;
  NetrunPorts ports_{};
};

}  // namespace netrun::ir
