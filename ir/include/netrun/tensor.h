#pragma once

#include <netrun/type.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace netrun {

/// A dense row-major array in host memory. Copies share their elements.
class Tensor {
 public:
  Tensor() = default;
  /// Allocates zeroed elements.
  Tensor(Type type, std::vector<std::int64_t> shape);
  /// Views elements that `data` keeps alive, such as part of a mapped file.
  Tensor(Type type, std::vector<std::int64_t> shape, std::shared_ptr<std::byte> data);

  Type type() const { return type_; }
  const std::vector<std::int64_t>& shape() const { return shape_; }
  std::int64_t size() const;
  std::size_t bytes() const;
  std::byte* data() const { return data_.get(); }

  /// The elements as `T`, which has the size of one.
  template <class T>
  std::span<T> elements() const {
    return {reinterpret_cast<T*>(data()), static_cast<std::size_t>(size())};
  }

  bool has_bytes_of(const Tensor& other) const;

  /// Converts as `cast` does in a script. Shares the elements if the type is already right.
  Tensor to(Type type) const;
  /// A tensor with elements of its own.
  Tensor copy() const;
  /// The same elements under another shape of the same size.
  Tensor reshaped(std::vector<std::int64_t> shape) const;

 private:
  Type type_ = Type::f32;
  std::vector<std::int64_t> shape_{0};
  std::shared_ptr<std::byte> data_;
};

using Tensors = std::map<std::string, Tensor>;

}  // namespace netrun
