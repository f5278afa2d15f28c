#pragma once

#include <nanobind/nanobind.h>
#include <netrun/engine.h>

// Python's arrays, seen through DLPack. What differs between their libraries is in `netrun/_arrays.py`.

namespace netrun::python {

namespace nb = nanobind;

using Extents = std::vector<std::int64_t>;

/// An array whose elements are borrowed. Needs the GIL to be made, copied or destroyed.
struct Array {
  nb::object object;
  /// A `Library` of `_arrays.py`.
  nb::object library;
  /// Keeps the elements of a borrowed array in place.
  nb::object capsule;
  TensorView view;
  /// In elements.
  Extents strides;
  std::optional<int> gpu;
  bool is_read_only = false;

  /// Whether its elements lie as these strides say, and start where an engine can read them.
  bool lies_as(const Extents& wanted) const;
  /// A copy on the same device, made by the array's own library in the order of its current stream.
  Array copied_to(const Extents& wanted) const;
  /// Only for an array in host memory. Valid for as long as the array is, which this may replace by a copy.
  Tensor as_tensor();
};

/// Comes before all else here.
void import_array_libraries();

nb::handle numpy_library();

/// `name` is for messages.
Array borrow(nb::handle value, const std::string& name);

/// An array whose elements are not set.
Array allocate(nb::handle library, Type type, const Extents& shape, const Extents& strides,
               std::optional<int> gpu);

/// A `cudaStream_t`.
void* current_stream(nb::handle library, int gpu);

/// An array that shares the tensor's elements.
nb::object to_python(nb::handle library, const Tensor& tensor);

/// Copies arrays from any device, since the engine must not see later changes to them.
Tensors copy_weights(const nb::dict& arrays);

Extents row_major_strides(const Extents& shape);

}  // namespace netrun::python
