#include "backend/tuning/sample.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>

#include "backend/memory_plan.h"

namespace netrun::backend {
namespace {

constexpr std::int64_t stretch_count = 12;
constexpr std::int64_t stretch_length = 4096;

std::function<bool(std::int64_t)> padding_test(const ir::Value& value) {
  std::vector<int> order = value.layout.order;
  if (order.empty()) {
    order.resize(value.shape.size());
    std::iota(order.begin(), order.end(), 0);
  }
  return [order, storage = storage_of(value), shape = ir::values(value.shape)](std::int64_t offset) {
    const std::int64_t lanes = storage.components_per_element;
    std::int64_t rest = offset / lanes;
    for (const int axis : order) {
      const std::int64_t position = rest / storage.strides[axis];
      rest %= storage.strides[axis];
      if ((axis == storage.vectorized_dim ? position * lanes + offset % lanes : position) >= shape[axis])
        return true;
    }
    return false;
  };
}

}  // namespace

Sample::Sample(const ir::Value& value)
    : starts_{0}, length_(ir::storage_size(value.layout, value.shape).value()) {
  if (length_ > stretch_count * stretch_length) {
    const std::int64_t last = length_ - stretch_length;
    length_ = stretch_length;
    starts_.push_back(last);
    std::mt19937_64 random(last);
    while (std::ssize(starts_) < stretch_count) starts_.push_back(static_cast<std::int64_t>(random() % last));
  }
  const auto is_padding = padding_test(value);
  for (std::int64_t i = 0; i < std::ssize(starts_) * length_; ++i) {
    if (!is_padding(starts_[i / length_] + i % length_)) kept_.push_back(i);
  }
}

Tensor Sample::take(Type type, const Fetch& fetch) const {
  const Tensor elements(type, {std::ssize(kept_)});
  if (kept_.empty()) return elements;
  const std::size_t size = size_of(type);
  const std::size_t stretch_bytes = length_ * size;
  std::vector<std::byte> bytes(starts_.size() * stretch_bytes);
  for (std::size_t i = 0; i < starts_.size(); ++i) {
    fetch(std::span(bytes).subspan(i * stretch_bytes, stretch_bytes), starts_[i] * size);
  }
  for (std::size_t i = 0; i < kept_.size(); ++i)
    std::memcpy(elements.data() + i * size, &bytes[kept_[i] * size], size);
  return elements;
}

}  // namespace netrun::backend
