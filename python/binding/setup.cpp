#include "python/binding/setup.h"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <numeric>

#include "python/binding/unlocked.h"

namespace netrun::python {
namespace {

bool is_dense(const TensorInfo& port) {
  const std::size_t bytes =
      std::accumulate(port.shape.begin(), port.shape.end(), size_of(port.type), std::multiplies());
  return port.vectorized_dim < 0 && port.bytes == bytes;
}

const TensorInfo* find_padded(const Ports& ports) {
  for (const auto* side : {&ports.inputs, &ports.outputs}) {
    if (const auto port = std::ranges::find_if_not(*side, is_dense); port != side->end()) return &*port;
  }
  return nullptr;
}

}  // namespace

Setup::Setup(Context& context, std::optional<int> gpu, const Library& library, const Arrays& inputs,
             Dims given)
    : library_(&library), given_(std::move(given)) {
  for (const auto& [name, array] : inputs) input_views[name] = array.view;
  unlocked([&] { ports_ = context.ports(input_views, given_); });
  padded_port_ = find_padded(*ports_);
  for (const TensorInfo& port : ports_->outputs) {
    if (port.alias && !inputs.contains(*port.alias)) continue;
    output_views[port.name] = {nullptr, port.type, port.shape};
    Output& output = outputs_.emplace_back(&port, nb::cast(port.name));
    if (!port.alias)
      output.maker.emplace(library, port.type, port.shape, port.strides,
                           port.location == "host" ? std::nullopt : gpu);
  }
}

bool Setup::fits(const Library& library, const Arrays& inputs, const Dims& given) const {
  const auto is_alike = [](const auto& input, const auto& known) {
    const TensorView& view = input.second.view;
    return input.first == known.first && view.type == known.second.type && view.shape == known.second.shape;
  };
  return &library == library_ && given == given_ && std::ranges::equal(inputs, input_views, is_alike) &&
         std::ranges::none_of(ports_->inputs, &TensorInfo::is_shape_tensor);
}

std::size_t hash_of(const Library& library, const Arrays& inputs, const Dims& given) {
  std::size_t hash = std::hash<const Library*>()(&library);
  const auto mix = [&](std::int64_t value) { hash = hash * 1'000'003 + static_cast<std::size_t>(value); };
  for (const auto& [name, array] : inputs) std::ranges::for_each(array.view.shape, mix);
  for (const auto& [name, value] : given) mix(value);
  return hash;
}

}  // namespace netrun::python
