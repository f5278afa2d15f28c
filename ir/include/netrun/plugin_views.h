#pragma once

// What the methods of a plugin are given. These only wrap the structures of <netrun/plugin_abi.h>.

#include <netrun/plugin_abi.h>
#include <netrun/type.h>

#include <array>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

// What `cudaStream_t`, `cublasHandle_t` and `cudnnHandle_t` point to.
// NOLINTBEGIN(readability-identifier-naming)
struct CUstream_st;
struct cublasContext;
struct cudnnContext;
// NOLINTEND(readability-identifier-naming)

namespace netrun::plugin {

/// Nothing for a type that is not built into C++, such as `__half`.
template <class T>
constexpr std::optional<Type> type_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return Type::boolean;
  } else if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
    return sizeof(T) == 4 ? Type::f32 : Type::f64;
  } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    return sizeof(T) == 8 ? Type::i64 : sizeof(T) == 4 ? Type::i32 : sizeof(T) == 2 ? Type::i16 : Type::i8;
  } else if constexpr (std::is_integral_v<T>) {
    return sizeof(T) == 8 ? Type::u64 : sizeof(T) == 4 ? Type::u32 : sizeof(T) == 2 ? Type::u16 : Type::u8;
  } else {
    return std::nullopt;
  }
}

/// An input or output. Axes are in logical order, whatever the format.
class Operand {
 public:
  explicit Operand(const NetrunTensor& tensor) : tensor_(&tensor) {}

  std::string name() const { return tensor_->name; }
  Type type() const { return static_cast<Type>(tensor_->type); }
  Format format() const { return static_cast<Format>(tensor_->format); }
  int rank() const { return tensor_->rank; }
  /// A negative axis counts from the end.
  std::int64_t extent(int axis) const { return tensor_->shape[checked(axis)]; }
  std::int64_t min_extent(int axis) const { return tensor_->min_shape[checked(axis)]; }
  std::int64_t max_extent(int axis) const { return tensor_->max_shape[checked(axis)]; }
  std::int64_t stride(int axis) const { return tensor_->strides[checked(axis)]; }
  bool is_broadcast() const { return tensor_->is_broadcast != 0; }
  const NetrunTensor& raw() const { return *tensor_; }

  /// The number of elements, without padding.
  std::int64_t size() const {
    std::int64_t count = 1;
    for (int axis = 0; axis < rank(); ++axis) count *= tensor_->shape[axis];
    return count;
  }

  /// Throws if `T` is a built-in type other than the tensor's.
  template <class T>
  T* data() const {
    if (type_of<std::remove_const_t<T>>().value_or(type()) != type())
      throw std::invalid_argument("'" + name() + "' is read as a type that it does not have");
    return static_cast<T*>(tensor_->data);
  }

  /// One element, in any format. For the CPU; throws if an index is out of range.
  template <class T, class... Indices>
  T& at(Indices... indices) const {
    const std::array<std::int64_t, sizeof...(indices)> place{static_cast<std::int64_t>(indices)...};
    if (static_cast<int>(place.size()) != rank())
      throw std::out_of_range("'" + name() + "' needs one index for each axis");
    std::int64_t offset = 0;
    for (int axis = 0; axis < rank(); ++axis) offset += offset_on(axis, place[axis]);
    return data<T>()[offset];
  }

 private:
  int checked(int axis) const {
    if (axis < -rank() || axis >= rank())
      throw std::out_of_range("'" + name() + "' has no axis " + std::to_string(axis));
    return axis < 0 ? axis + rank() : axis;
  }

  std::int64_t offset_on(int axis, std::int64_t index) const {
    if (axis == 0 && is_broadcast()) return 0;
    if (index < 0 || index >= tensor_->shape[axis])
      throw std::out_of_range("an index of '" + name() + "' is out of range");
    if (axis != tensor_->vectorized_dim) return index * tensor_->strides[axis];
    const int lanes = tensor_->components_per_element;
    return (index / lanes * tensor_->strides[axis]) + (index % lanes);
  }

  const NetrunTensor* tensor_;
};

class Operands {
 public:
  explicit Operands(const NetrunPorts& ports) : ports_(&ports) {}

  int input_count() const { return ports_->input_count; }
  int output_count() const { return ports_->output_count; }
  bool on_gpu() const { return ports_->on_gpu != 0; }
  Operand input(int number) const { return among(0, input_count(), number); }
  Operand output(int number) const { return among(input_count(), output_count(), number); }
  /// Counts the inputs, then the outputs.
  Operand operator[](int position) const { return among(0, input_count() + output_count(), position); }

 private:
  Operand among(int first, int count, int number) const {
    if (number < 0 || number >= count) throw std::out_of_range("the call has too few inputs or outputs");
    return Operand(ports_->tensors[first + number]);
  }

  const NetrunPorts* ports_;
};

class Run : public Operands {
 public:
  explicit Run(const NetrunRun& run) : Operands(run.ports), run_(&run) {}

  void* workspace() const { return run_->workspace; }
  /// A `cudaStream_t`, or null on the CPU.
  CUstream_st* stream() const { return static_cast<CUstream_st*>(run_->stream); }
  /// A position in what `Plugin::tactics` returned.
  int tactic() const { return run_->tactic; }

 private:
  const NetrunRun* run_;
};

/// Declares a field and reads it into a member, which keeps its value if the script gives none.
class Fields {
 public:
  explicit Fields(const NetrunFields& fields) : fields_(&fields) {}

  template <class T>
  void operator()(const char* name, T& member) const {
    std::size_t count = 0;
    if (const T* given = read<T>(name, false, count)) member = *given;
  }
  template <class T>
  void operator()(const char* name, std::vector<T>& member) const {
    std::size_t count = 0;
    if (const T* given = read<T>(name, true, count)) member.assign(given, given + count);
  }
  void operator()(const char* name, std::string& member) const {
    std::size_t count = 0;
    if (const void* given = fields_->read(fields_->host, name, netrun_text, 0, &count))
      member.assign(static_cast<const char*>(given), count);
  }

 private:
  template <class T>
  const T* read(const char* name, bool is_list, std::size_t& count) const {
    static_assert(type_of<T>().has_value(), "a field is a number, a vector of numbers or a string");
    const auto type = static_cast<std::int32_t>(*type_of<T>());
    return static_cast<const T*>(fields_->read(fields_->host, name, type, is_list ? 1 : 0, &count));
  }

  const NetrunFields* fields_;
};

/// An integer expression in the network's dimensions. `/` rounds down.
class Extent {
 public:
  Extent(std::int64_t value) : value_(value) {}  // NOLINT(google-explicit-constructor)
  Extent(const NetrunShapes& shapes, NetrunExtent handle) : shapes_(&shapes), value_(handle) {}

  /// Nothing if it is known only at run time.
  std::optional<std::int64_t> constant() const {
    std::int64_t value = value_;
    if (shapes_ != nullptr && shapes_->value(shapes_->host, handle(*shapes_), &value) == 0) return {};
    return value;
  }

  NetrunExtent handle(const NetrunShapes& shapes) const {
    return shapes_ != nullptr ? static_cast<NetrunExtent>(value_) : shapes.constant(shapes.host, value_);
  }

  friend Extent operator+(Extent a, Extent b) { return apply(netrun_sum, a, b); }
  friend Extent operator-(Extent a, Extent b) { return apply(netrun_difference, a, b); }
  friend Extent operator*(Extent a, Extent b) { return apply(netrun_product, a, b); }
  friend Extent operator/(Extent a, Extent b) { return apply(netrun_floor_div, a, b); }
  friend Extent operator%(Extent a, Extent b) { return a - (a / b * b); }
  friend Extent ceil_div(Extent a, Extent b) { return 0 - ((0 - a) / b); }
  friend Extent minimum(Extent a, Extent b) { return apply(netrun_minimum, a, b); }
  friend Extent maximum(Extent a, Extent b) { return apply(netrun_maximum, a, b); }
  /// These two are 1 or 0.
  friend Extent less(Extent a, Extent b) { return minimum(maximum(b - a, 0), 1); }
  friend Extent equal(Extent a, Extent b) { return 1 - less(a, b) - less(b, a); }

 private:
  static Extent apply(std::int32_t operation, Extent a, Extent b) {
    const NetrunShapes* shapes = a.shapes_ != nullptr ? a.shapes_ : b.shapes_;
    if (shapes == nullptr) throw std::invalid_argument("two plain numbers need no Extent; use integers");
    return {*shapes, shapes->apply(shapes->host, operation, a.handle(*shapes), b.handle(*shapes))};
  }

  /// Null for a plain number; otherwise `value_` is a handle.
  const NetrunShapes* shapes_ = nullptr;
  std::int64_t value_;
};

using Shape = std::vector<Extent>;

class Shapes {
 public:
  explicit Shapes(const NetrunShapes& shapes) : shapes_(&shapes) {}

  int input_count() const { return shapes_->input_count; }
  int output_count() const { return shapes_->output_count; }
  Type input_type(int input) const { return static_cast<Type>(signature(input).type); }

  Shape input_shape(int input) const {
    Shape shape;
    for (int axis = 0; axis < signature(input).rank; ++axis)
      shape.emplace_back(*shapes_, signature(input).shape[axis]);
    return shape;
  }

  /// An integer field, which may depend on dimensions.
  Extent field(const char* name) const { return {*shapes_, shapes_->field(shapes_->host, name)}; }

  void set_output(int output, Type type, const Shape& shape) const {
    std::vector<NetrunExtent> handles;
    for (const Extent& extent : shape) handles.push_back(extent.handle(*shapes_));
    shapes_->set_output(
        shapes_->host, output,
        {static_cast<std::int32_t>(type), static_cast<std::int32_t>(handles.size()), handles.data()});
  }

 private:
  const NetrunSignature& signature(int input) const {
    if (input < 0 || input >= input_count()) throw std::out_of_range("the call has too few inputs");
    return shapes_->inputs[input];
  }

  const NetrunShapes* shapes_;
};

/// An engine's or a context's allocator and library handles. A copy works until `terminate` or `detach`.
class Resources {
 public:
  explicit Resources(const NetrunResources& resources) : resources_(&resources) {}

  bool on_gpu() const { return resources_->on_gpu != 0; }

  /// Device memory, which is freed after `terminate` or `detach` at the latest.
  template <class T>
  T* allocate(std::size_t count, const T* contents = nullptr) const {
    return checked<T>(resources_->allocate(resources_->host, count * sizeof(T), contents), "memory");
  }
  void release(void* memory) const { resources_->release(resources_->host, memory); }

  /// Each library loads on first use. The handles are set to the stream of the runs.
  cublasContext* cublas() const {
    return checked<cublasContext>(resources_->cublas(resources_->host), "cuBLAS handle");
  }
  cudnnContext* cudnn() const {
    return checked<cudnnContext>(resources_->cudnn(resources_->host), "cuDNN handle");
  }

 private:
  template <class T>
  static T* checked(void* pointer, const std::string& what) {
    if (pointer == nullptr) throw std::runtime_error("it got no " + what);
    return static_cast<T*>(pointer);
  }

  const NetrunResources* resources_;
};

}  // namespace netrun::plugin
