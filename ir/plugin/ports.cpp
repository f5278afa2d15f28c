#include "ir/plugin/ports.h"

#include <algorithm>
#include <cmath>

namespace netrun::ir {

Layout plugin_layout(Format format, const Value& value) {
  return layout_of(format, value.type, value.shape).value_or(Layout{});
}

Dims largest_dimensions(const PluginCall& call, std::span<const Value> ports) {
  Dims largest;
  const auto add = [&](const Shape& extents) {
    for (const Extent& extent : extents) {
      for (const Symbol& symbol : extent.symbols()) largest.emplace(symbol.name(), symbol.range().max);
    }
  };
  for (const Value& port : ports) add(port.shape);
  for (const auto& [name, field] : call.fields) {
    if (const auto* extent = std::get_if<Extent>(&field)) add({*extent});
    if (const auto* shape = std::get_if<Shape>(&field)) add(*shape);
  }
  return largest;
}

PluginPorts::PluginPorts(const PluginCall& call, std::span<const Value> ports, std::size_t input_count,
                         const Dims& dimensions, bool on_gpu)
    : arrays_(ports.size()) {
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const Value& port = ports[i];
    const Layout layout = plugin_layout(call.port_formats.at(i), port);
    const Shape shape = to_shape(values(port.shape, dimensions));
    Arrays& arrays = arrays_[i] = {.name = call.ports[i], .shape = values(shape)};
    for (const Extent& extent : port.shape) {
      arrays.min_shape.push_back(std::max<std::int64_t>(extent.bounds().min, 0));
      arrays.max_shape.push_back(extent.bounds().max);
    }
    for (const Extent& stride : vector_strides(layout, shape))
      arrays.strides.push_back(stride.value() * layout.lanes);
    if (call.is_broadcast.at(i)) arrays.strides.at(0) = 0;
    const Range range = port.range.value_or(Range{NAN, NAN});
    tensors_.push_back({.name = arrays.name.c_str(),
                        .bytes = storage_size(layout, shape).value() * size_of(port.type),
                        .type = static_cast<std::int32_t>(port.type),
                        .format = static_cast<std::int32_t>(call.port_formats[i]),
                        .rank = static_cast<std::int32_t>(shape.size()),
                        .is_broadcast = call.is_broadcast[i] ? 1 : 0,
                        .shape = arrays.shape.data(),
                        .min_shape = arrays.min_shape.data(),
                        .max_shape = arrays.max_shape.data(),
                        .strides = arrays.strides.data(),
                        .vectorized_dim = layout.vector_axis,
                        .components_per_element = layout.lanes,
                        .range_min = range.min,
                        .range_max = range.max});
  }
  ports_ = {.tensors = tensors_.data(),
            .input_count = static_cast<std::int32_t>(input_count),
            .output_count = static_cast<std::int32_t>(ports.size() - input_count),
            .on_gpu = on_gpu ? 1 : 0};
}

}  // namespace netrun::ir
