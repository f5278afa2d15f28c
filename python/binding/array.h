#pragma once

#include <netrun/engine.h>

#include "python/binding/library.h"

// Python's arrays, seen through DLPack.

namespace netrun::python {

using Extents = std::vector<std::int64_t>;

/// An array whose elements are borrowed. Needs the GIL to be made, copied or destroyed.
struct Array {
  nb::object object;
  const Library* library = nullptr;
  /// Owns the description, if that came from Python.
  nb::object capsule;
  TensorView view;
  /// In elements.
  Extents strides;
  std::optional<int> gpu;
  bool is_read_only = false;
  /// The caller's array, if this is a copy and that can be written.
  nb::object original;

  /// Whether its elements lie as these strides say, and start where an engine can read them.
  bool lies_as(const Extents& wanted) const;
  /// A copy on the same device, made by the array's own library in the order of its current stream.
  Array copied_to(const Extents& wanted) const;
  /// Replaces it by such a copy, if need be.
  void make_row_major();
  /// Only for an array in host memory. Valid for as long as the array is, which it makes row-major.
  Tensor as_tensor();
};

/// `name` is for messages.
Array borrow(nb::handle value, const std::string& name);

/// A new array, whose elements are not set.
struct Blank {
  nb::object object;
  void* data = nullptr;
};

/// Makes arrays of one type, shape and place.
class ArrayMaker {
 public:
  ArrayMaker(const Library& library, Type type, const Extents& shape, const Extents& strides,
             std::optional<int> gpu);
  Blank make() const;

 private:
  nb::object function_;
};

/// A `cudaStream_t`.
void* current_stream(const Library& library, int gpu);

/// An array that shares the tensor's elements.
nb::object to_python(const Library& library, const Tensor& tensor);

/// Copies arrays from any device, since the engine must not see later changes to them.
Tensors copy_weights(const nb::dict& arrays);

Extents row_major_strides(const Extents& shape);

}  // namespace netrun::python
