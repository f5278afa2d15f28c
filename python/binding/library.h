#pragma once

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>

namespace netrun::python {

namespace nb = nanobind;

/// A `Library` of `netrun/_arrays.py`, with the members that each call needs looked up.
struct Library {
  nb::object object;
  nb::object exporter;
  nb::object stream;
  /// DLPack's functions in C, if the library has them, and the test for an array that they would misread.
  const DLPackExchangeAPI* exchange = nullptr;
  nb::object is_lazy;
};

/// It lasts as long as the process. That of a value which is no array is NumPy's.
const Library& library_of(nb::handle value);
const Library& numpy_library();

}  // namespace netrun::python
