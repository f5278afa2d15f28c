#pragma once

#include <netrun/plugin_abi.h>

#include <functional>

#include "ir/plugin/call.h"

namespace netrun::ir {

/// Lets a plugin build the symbolic shapes of its outputs. Its handles are positions in a list of extents.
class ShapeBuilder {
 public:
  /// `fields` must outlive it.
  ShapeBuilder(std::span<const Value> inputs, std::size_t output_count, const Fields& fields);

  NetrunShapes interface();

  /// What is wrong, after the plugin's name.
  std::optional<std::string> problem() const;
  /// If there is no problem.
  std::vector<Value> outputs() const;

 private:
  /// No exception may pass through the plugin, so a failure is kept for later.
  static NetrunExtent guarded(void* host, const std::function<Extent(ShapeBuilder&)>& make);
  const Extent& extent(NetrunExtent handle) const;
  void set_output(std::int32_t output, const NetrunSignature& signature);

  const Fields& fields_;
  std::vector<Extent> extents_;
  std::vector<std::vector<NetrunExtent>> input_shapes_;
  std::vector<NetrunSignature> inputs_;
  std::vector<std::optional<Value>> outputs_;
  std::optional<std::string> failure_;
};

}  // namespace netrun::ir
