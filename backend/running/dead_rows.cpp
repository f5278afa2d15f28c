#include "backend/running/dead_rows.h"

#include <algorithm>
#include <functional>

#include "backend/memory_plan.h"
#include "ir/pack.h"
#include "ir/packed_rows.h"

namespace netrun::backend {
namespace {

/// The number of elements before the first dead one in an output's buffer, if it has dead rows.
std::optional<std::int64_t> live_elements(const ir::Graph& region, std::size_t port,
                                          const std::function<Tensor(std::size_t)>& input) {
  const ir::ValueId output = region.outputs[port].value;
  const std::optional<ir::DeadRows> dead = ir::dead_rows_of(region, output);
  if (!dead) return std::nullopt;
  const auto starts = std::ranges::find(region.inputs, dead->starts, &ir::Port::value);
  if (starts == region.inputs.end()) return std::nullopt;
  const ir::Value& value = region.values[output];
  const std::int64_t row = ir::storage_size(value.layout, value.shape).value() / dead->capacity.value();
  return row * input(starts - region.inputs.begin()).elements<std::int32_t>().back();
}

}  // namespace

void clear_dead_rows(const ir::Graph& region, std::span<const ir::ValueId> inputs,
                     std::span<const ir::ValueId> outputs, Memory& memory, Stream& stream) {
  for (std::size_t port = 0; port < region.outputs.size(); ++port) {
    const auto live =
        live_elements(region, port, [&](std::size_t input) { return memory.read(inputs[input]); });
    if (!live) continue;
    const ir::Value& value = region.values[region.outputs[port].value];
    const std::size_t first = *live * size_of(value.type);
    if (const std::size_t end = storage_of(value).bytes; first < end)
      stream.fill(memory.address(outputs[port]) + first, std::byte{0}, end - first);
  }
}

Tensor without_dead_rows(const ir::Graph& region, std::span<const Tensor> inputs, std::size_t port,
                         const Tensor& result) {
  const auto live = live_elements(region, port, [&](std::size_t input) { return inputs[input]; });
  if (!live) return result;
  const ir::Layout& layout = region.values[region.outputs[port].value].layout;
  const Tensor buffer = ir::pack(result, layout);
  std::fill(buffer.data() + *live * size_of(buffer.type()), buffer.data() + buffer.bytes(), std::byte{0});
  return ir::unpack(buffer, layout, result.shape());
}

}  // namespace netrun::backend
