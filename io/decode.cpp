#include "io/decode.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "ir/limits.h"

namespace netrun::io {

static_assert(std::endian::native == std::endian::little, "tensors view little-endian files in place");

std::optional<std::size_t> bytes_of(Type type, const std::vector<std::int64_t>& shape) {
  if (shape.size() > limits::axes)
    throw Error(fmt::format("it has a tensor of {} axes, and the limit is {}", shape.size(), limits::axes));
  // An empty tensor's other extents must not overflow either, since strides multiply them.
  auto bytes = static_cast<std::int64_t>(size_of(type));
  for (const std::int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(bytes, std::max<std::int64_t>(extent, 1), &bytes)) return {};
  }
  return std::count(shape.begin(), shape.end(), 0) > 0 ? 0 : bytes;
}

Tensor tensor_at(const MappedFile& file, std::size_t offset, Type type, std::vector<std::int64_t> shape) {
  const std::shared_ptr<std::byte> data = file.at(offset);
  // Other programs take any byte but 0 as true, while ours is always 1.
  if (type == Type::boolean) return Tensor(Type::u8, std::move(shape), data).to(type);
  const Tensor view(type, std::move(shape), data);
  return reinterpret_cast<std::uintptr_t>(data.get()) % size_of(type) == 0 ? view : view.copy();
}

std::uint64_t little_endian(std::string_view bytes) {
  std::uint64_t value = 0;
  std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
  return value;
}

}  // namespace netrun::io
