#include "python/binding/array.h"

#include <dlpack/dlpack.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>

namespace netrun::python {
namespace {

/// What `Context::prepare` asks of a buffer on a GPU.
constexpr std::size_t gpu_alignment = 256;

constexpr std::array<std::pair<Type, DLDataTypeCode>, 14> type_codes{{
    {Type::f32, kDLFloat},
    {Type::f16, kDLFloat},
    {Type::f64, kDLFloat},
    {Type::bf16, kDLBfloat},
    {Type::fp8, kDLFloat8_e4m3fn},
    {Type::i64, kDLInt},
    {Type::i32, kDLInt},
    {Type::i16, kDLInt},
    {Type::i8, kDLInt},
    {Type::u64, kDLUInt},
    {Type::u32, kDLUInt},
    {Type::u16, kDLUInt},
    {Type::u8, kDLUInt},
    {Type::boolean, kDLBool},
}};

std::optional<Type> type_of(DLDataType element) {
  for (const auto& [type, code] : type_codes) {
    if (element.code == code && element.bits == 8 * size_of(type) && element.lanes == 1) return type;
  }
  return std::nullopt;
}

/// What each call needs of `_arrays.py`. Never released, since it outlives the interpreter.
struct {
  nb::handle libraries, numpy;
  nb::handle exporter, empty, stream;
} python_side;

void* to_pointer(nb::handle address) {
  return reinterpret_cast<void*>(nb::cast<std::uintptr_t>(address));  // NOLINT(performance-no-int-to-ptr)
}

nb::object library_of(nb::handle value) { return python_side.libraries[value.type()]; }

/// The capsule is left unconsumed, so that it frees its tensor itself.
const DLTensor& open_capsule(Array& array) {
  PyObject* capsule = array.capsule.ptr();
  if (PyCapsule_IsValid(capsule, "dltensor") != 0)
    return static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, "dltensor"))->dl_tensor;
  const auto* managed =
      static_cast<DLManagedTensorVersioned*>(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
  if (managed == nullptr) throw nb::python_error();
  array.is_read_only = (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
  return managed->dl_tensor;
}

std::optional<int> gpu_of(DLDevice device, const std::string& name) {
  if (device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged) return device.device_id;
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return std::nullopt;
  throw Error("'" + name + "' is neither in host memory nor on an NVIDIA GPU");
}

[[noreturn]] void refuse_type(nb::handle array, const std::string& name) {
  throw Error("'" + name + "' has elements of type " + nb::str("{}").format(array.attr("dtype")).c_str() +
              ", which netrun does not have");
}

}  // namespace

void import_array_libraries() {
  const nb::module_ module = nb::module_::import_("netrun._arrays");
  python_side = {.libraries = nb::getattr(module, "LIBRARIES").release(),
                 .numpy = nb::getattr(module, "NUMPY").release(),
                 .exporter = PyUnicode_InternFromString("export"),
                 .empty = PyUnicode_InternFromString("empty"),
                 .stream = PyUnicode_InternFromString("stream")};
}

nb::handle numpy_library() { return python_side.numpy; }

Array borrow(nb::handle value, const std::string& name) {
  Array array{.library = library_of(value)};
  const auto exported = nb::cast<nb::tuple>(array.library.attr(python_side.exporter)(value));
  array.object = exported[0];
  array.capsule = exported[1];
  if (array.capsule.is_none()) refuse_type(array.object, name);

  const DLTensor& tensor = open_capsule(array);
  const nb::object stated = exported[2];
  const auto type = stated.is_none() ? type_of(tensor.dtype) : parse_type(nb::cast<std::string_view>(stated));
  if (!type) refuse_type(array.object, name);
  array.view = {static_cast<std::byte*>(tensor.data) + tensor.byte_offset,
                *type,
                {tensor.shape, tensor.shape + tensor.ndim}};
  array.strides = tensor.strides != nullptr ? Extents(tensor.strides, tensor.strides + tensor.ndim)
                                            : row_major_strides(array.view.shape);
  array.gpu = gpu_of(tensor.device, name);
  return array;
}

bool Array::lies_as(const Extents& wanted) const {
  if (std::ranges::count(view.shape, 0) > 0) return true;
  for (std::size_t axis = 0; axis < wanted.size(); ++axis) {
    if (view.shape[axis] > 1 && strides[axis] != wanted[axis]) return false;
  }
  return reinterpret_cast<std::uintptr_t>(view.data) % (gpu ? gpu_alignment : size_of(view.type)) == 0;
}

Array Array::copied_to(const Extents& wanted) const {
  Array copy = allocate(library, view.type, view.shape, wanted, gpu);
  copy.object[nb::ellipsis()] = object;
  return copy;
}

Tensor Array::as_tensor() {
  if (const Extents wanted = row_major_strides(view.shape); !lies_as(wanted)) *this = copied_to(wanted);
  // An empty array may have no address.
  if (view.data == nullptr) return {view.type, view.shape};
  return {view.type, view.shape, {std::shared_ptr<std::byte>(), static_cast<std::byte*>(view.data)}};
}

Array allocate(nb::handle library, Type type, const Extents& shape, const Extents& strides,
               std::optional<int> gpu) {
  const auto made =
      nb::cast<nb::tuple>(library.attr(python_side.empty)(to_string(type), shape, strides, gpu));
  return {.object = made[0],
          .library = nb::borrow(library),
          .view = {to_pointer(made[1]), type, shape},
          .strides = strides,
          .gpu = gpu};
}

void* current_stream(nb::handle library, int gpu) {
  return to_pointer(library.attr(python_side.stream)(gpu));
}

nb::object to_python(nb::handle library, const Tensor& tensor) {
  if (tensor.size() == 0)
    return allocate(library, tensor.type(), tensor.shape(), row_major_strides(tensor.shape()), {}).object;
  const nb::capsule owner(new Tensor(tensor), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  const nb::ndarray<nb::numpy, std::uint8_t> bytes(tensor.data(), {tensor.bytes()}, owner);
  return library.attr("from_bytes")(bytes, to_string(tensor.type()), tensor.shape());
}

Tensors copy_weights(const nb::dict& arrays) {
  Tensors weights;
  for (const auto& [key, value] : arrays) {
    const auto name = nb::cast<std::string>(key);
    Array array = borrow(library_of(value).attr("to_host")(value), name);
    const Tensor borrowed = array.as_tensor();
    const Tensor& copy = weights[name] = Tensor(borrowed.type(), borrowed.shape());
    std::copy_n(borrowed.data(), borrowed.bytes(), copy.data());
  }
  return weights;
}

Extents row_major_strides(const Extents& shape) {
  Extents strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

}  // namespace netrun::python
