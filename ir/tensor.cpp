#include <fmt/format.h>
#include <fmt/ranges.h>
#include <netrun/error.h>
#include <netrun/tensor.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "ir/elements.h"
#include "ir/parallel.h"

namespace netrun {
namespace {

/// The number of elements, once it is known that their bytes can be counted.
std::int64_t checked_size(Type type, const std::vector<std::int64_t>& shape) {
  if (std::ranges::any_of(shape, [](std::int64_t extent) { return extent < 0; })) {
    throw Error(fmt::format("a tensor cannot have the shape {}: an extent is negative", shape));
  }
  if (std::ranges::count(shape, 0) > 0) return 0;
  const auto element = static_cast<std::int64_t>(size_of(type));
  std::int64_t bytes = element;
  for (const std::int64_t extent : shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) {
      throw Error(fmt::format("a tensor of {}{} is too large", to_string(type), shape));
    }
  }
  return bytes / element;
}

}  // namespace

Tensor::Tensor(Type type, std::vector<std::int64_t> shape) : type_(type), shape_(std::move(shape)) {
  // calloc gets large blocks from the system already zeroed, without touching their pages.
  void* memory = std::calloc(std::max<std::size_t>(bytes(), 1), 1);
  if (memory == nullptr) {
    throw Error(
        fmt::format("out of memory for a tensor of {}{} ({} bytes)", to_string(type), shape_, bytes()));
  }
  data_.reset(static_cast<std::byte*>(memory), std::free);
}

Tensor::Tensor(Type type, std::vector<std::int64_t> shape, std::shared_ptr<std::byte> data)
    : type_(type), shape_(std::move(shape)), data_(std::move(data)) {
  if (size() > 0 && !data_) throw Error(fmt::format("a tensor of {}{} has no data", to_string(type), shape_));
}

std::int64_t Tensor::size() const { return checked_size(type_, shape_); }

std::size_t Tensor::bytes() const { return size() * size_of(type_); }

bool Tensor::has_bytes_of(const Tensor& other) const {
  return bytes() == other.bytes() &&
         (data() == other.data() || std::equal(data(), data() + bytes(), other.data()));
}

Tensor Tensor::copy() const {
  Tensor result(type_, shape_);
  ir::parallel_for(static_cast<std::int64_t>(bytes()), 1 << 20, [&](std::int64_t begin, std::int64_t end) {
    std::copy(data() + begin, data() + end, result.data() + begin);
  });
  return result;
}

Tensor Tensor::to(Type type) const {
  if (type == type_) return *this;
  Tensor result(type, shape_);
  ir::parallel_for(size(), 1 << 16, [&](std::int64_t begin, std::int64_t end) {
    ir::cast_elements(type_, data() + (begin * size_of(type_)), type, result.data() + (begin * size_of(type)),
                      end - begin);
  });
  return result;
}

Tensor Tensor::reshaped(std::vector<std::int64_t> shape) const {
  if (checked_size(type_, shape) != size()) {
    throw Error(fmt::format("cannot reshape a tensor of {} to {}: their sizes differ", shape_, shape));
  }
  return {type_, std::move(shape), data_};
}

}  // namespace netrun
