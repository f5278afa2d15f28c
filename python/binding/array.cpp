#include "python/binding/array.h"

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

void* to_pointer(nb::handle address) {
  return reinterpret_cast<void*>(nb::cast<std::uintptr_t>(address));  // NOLINT(performance-no-int-to-ptr)
}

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

void describe(Array& array, const DLTensor& tensor, std::optional<Type> type, const std::string& name) {
  if (!type) refuse_type(array.object, name);
  array.view = {static_cast<std::byte*>(tensor.data) + tensor.byte_offset,
                *type,
                {tensor.shape, tensor.shape + tensor.ndim}};
  array.strides = tensor.strides != nullptr ? Extents(tensor.strides, tensor.strides + tensor.ndim)
                                            : row_major_strides(array.view.shape);
  array.gpu = gpu_of(tensor.device, name);
}

}  // namespace

Array borrow(nb::handle value, const std::string& name) {
  const Library& library = library_of(value);
  Array array{.object = nb::borrow(value), .library = &library};
  if (library.exchange != nullptr && !library.is_lazy(value).is(nb::bool_(true))) {
    DLTensor tensor{.device = {kDLCPU, 0}};
    if (library.exchange->dltensor_from_py_object_no_sync(value.ptr(), &tensor) != 0)
      throw nb::python_error();
    describe(array, tensor, type_of(tensor.dtype), name);
    return array;
  }
  const auto exported = nb::cast<nb::tuple>(library.exporter(value));
  array.object = exported[0];
  array.capsule = exported[1];
  if (array.capsule.is_none()) refuse_type(array.object, name);
  const DLTensor& tensor = open_capsule(array);
  const nb::object stated = exported[2];
  describe(array, tensor,
           stated.is_none() ? type_of(tensor.dtype) : parse_type(nb::cast<std::string_view>(stated)), name);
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
  const Blank copy = ArrayMaker(*library, view.type, view.shape, wanted, gpu).make();
  copy.object[nb::ellipsis()] = object;
  return {.object = copy.object,
          .library = library,
          .view = {copy.data, view.type, view.shape},
          .strides = wanted,
          .gpu = gpu,
          .original = original || is_read_only ? original : object};
}

void Array::make_row_major() {
  if (const Extents wanted = row_major_strides(view.shape); !lies_as(wanted)) *this = copied_to(wanted);
}

Tensor Array::as_tensor() {
  make_row_major();
  // An empty array may have no address.
  if (view.data == nullptr) return {view.type, view.shape};
  return {view.type, view.shape, {std::shared_ptr<std::byte>(), static_cast<std::byte*>(view.data)}};
}

ArrayMaker::ArrayMaker(const Library& library, Type type, const Extents& shape, const Extents& strides,
                       std::optional<int> gpu)
    : function_(library.object.attr("maker")(to_string(type), shape, strides, gpu)) {}

Blank ArrayMaker::make() const {
  const auto made = nb::cast<nb::tuple>(function_());
  return {made[0], to_pointer(made[1])};
}

void* current_stream(const Library& library, int gpu) { return to_pointer(library.stream(gpu)); }

nb::object to_python(const Library& library, const Tensor& tensor) {
  if (tensor.size() == 0)
    return ArrayMaker(library, tensor.type(), tensor.shape(), row_major_strides(tensor.shape()), {})
        .make()
        .object;
  const nb::capsule owner(new Tensor(tensor), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  const nb::ndarray<nb::numpy, std::uint8_t> bytes(tensor.data(), {tensor.bytes()}, owner);
  return library.object.attr("from_bytes")(bytes, to_string(tensor.type()), tensor.shape());
}

Tensors copy_weights(const nb::dict& arrays) {
  Tensors weights;
  for (const auto& [key, value] : arrays) {
    const auto name = nb::cast<std::string>(key);
    Array array = borrow(library_of(value).object.attr("to_host")(value), name);
    weights[name] = array.as_tensor().copy();
  }
  return weights;
}

Extents row_major_strides(const Extents& shape) {
  Extents strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

}  // namespace netrun::python
