#include "python/binding/call.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "python/binding/array.h"
#include "python/binding/unlocked.h"

namespace netrun::python {
namespace {

using Arrays = std::map<std::string, Array>;

class Turn {
 public:
  explicit Turn(Runner& runner) : runner_(runner) {
    if (runner.is_busy) throw Error("this context is in use by another thread; create one for each thread");
    runner.is_busy = true;
  }
  ~Turn() { runner_.is_busy = false; }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  Runner& runner_;
};

TensorViews views_of(const Arrays& arrays) {
  TensorViews views;
  for (const auto& [name, array] : arrays) views[name] = array.view;
  return views;
}

/// Whether strides can describe its format, with no gaps.
bool is_dense(const TensorInfo& port) {
  const std::size_t bytes =
      std::accumulate(port.shape.begin(), port.shape.end(), size_of(port.type), std::multiplies());
  return port.vectorized_dim < 0 && port.bytes == bytes;
}

const TensorInfo* find_padded(const Ports& ports) {
  for (const auto* side : {&ports.inputs, &ports.outputs}) {
    if (const auto port = std::ranges::find_if_not(*side, is_dense); port != side->end()) return &*port;
  }
  return nullptr;
}

/// One call's way from Python's arrays to the context and back.
class Call {
 public:
  Call(Runner& runner, const nb::dict& inputs, const Dims& given) : runner_(runner), given_(given) {
    for (const auto& [key, value] : inputs) {
      const auto name = nb::cast<std::string>(key);
      const Array& array = inputs_[name] = borrow(value, name);
      if (!is_on_gpu_ && (array.gpu || library_.is(numpy_library()))) library_ = array.library;
      is_on_gpu_ |= array.gpu.has_value();
    }
  }

  nb::dict run(bool checks) {
    if (!is_on_gpu_ && (runner_.gpu || needs_conversion())) return run_by_copying();
    find_ports();
    if (const TensorInfo* port = find_padded(*ports_)) {
      if (!is_on_gpu_) return run_by_copying();
      throw Error("'" + port->name + "' has the format " + port->format +
                  ", which an array on a GPU cannot have; use linear, hwc or dhwc, or arrays in host memory");
    }
    lay_out_inputs();
    allocate_outputs();
    enqueue(checks);
    return results();
  }

 private:
  bool needs_conversion() const {
    return std::ranges::any_of(runner_.engine.signature().inputs, [&](const PortInfo& port) {
      const auto input = inputs_.find(port.name);
      return input != inputs_.end() && input->second.view.type != port.type;
    });
  }

  nb::dict run_by_copying() {
    Tensors inputs;
    for (auto& [name, array] : inputs_) inputs[name] = array.as_tensor();
    Tensors outputs;
    unlocked([&] { outputs = runner_.context.run(inputs, given_); });
    nb::dict arrays;
    for (const PortInfo& port : runner_.engine.signature().outputs) {
      if (const auto output = outputs.find(port.name); output != outputs.end())
        arrays[nb::cast(port.name)] = to_python(library_, output->second);
    }
    return arrays;
  }

  void find_ports() {
    // The elements of a shape tensor are read here, before any format is known.
    for (auto& [name, array] : inputs_) {
      if (!array.gpu && is_integer(array.view.type)) array.as_tensor();
    }
    input_views_ = views_of(inputs_);
    unlocked([&] { ports_ = runner_.context.ports(input_views_, given_); });
  }

  void lay_out_inputs() {
    for (const TensorInfo& port : ports_->inputs) {
      const auto input = inputs_.find(port.name);
      if (input == inputs_.end()) continue;
      Array& array = input->second;
      const bool is_updated = std::ranges::count(ports_->outputs, port.name, &TensorInfo::alias) > 0;
      if (array.lies_as(port.strides) && !(is_updated && array.is_read_only)) continue;
      array = array.copied_to(port.strides);
      input_views_[port.name] = array.view;
    }
  }

  void allocate_outputs() {
    for (const TensorInfo& port : ports_->outputs) {
      if (!port.alias) {
        const std::optional<int> gpu = port.location == "host" ? std::nullopt : runner_.gpu;
        outputs_[port.name] = allocate(library_, port.type, port.shape, port.strides, gpu);
      } else if (const auto input = inputs_.find(*port.alias); input != inputs_.end()) {
        outputs_[port.name] = input->second;
      }
    }
  }

  void enqueue(bool checks) {
    const TensorViews outputs = views_of(outputs_);
    void* stream = runner_.gpu ? current_stream(library_, *runner_.gpu) : nullptr;
    // Nothing would order a read of host memory after the run.
    const bool writes_to_host = std::ranges::count(ports_->outputs, "host", &TensorInfo::location) > 0;
    const bool waits = !runner_.gpu || writes_to_host || (checks && ports_->can_fault);
    unlocked([&] {
      Context& context = runner_.context;
      context.prepare(input_views_, outputs, given_);
      const bool is_captured = context.enqueue(stream);
      if (waits && !is_captured) context.check();
      for (const TensorInfo& port : ports_->outputs) {
        if (port.has_extent_from_data) true_shapes_[port.name] = context.output_shape(port.name);
      }
    });
  }

  nb::dict results() const {
    nb::dict arrays;
    for (const TensorInfo& port : ports_->outputs) {
      const auto output = outputs_.find(port.name);
      if (output == outputs_.end()) continue;
      const Array& array = output->second;
      arrays[nb::cast(port.name)] = port.has_extent_from_data
                                        ? array.library.attr("trim")(array.object, true_shapes_.at(port.name))
                                        : array.object;
    }
    return arrays;
  }

  Runner& runner_;
  const Dims& given_;
  Arrays inputs_;
  TensorViews input_views_;
  Arrays outputs_;
  /// That of an input on a GPU, else of one that is not NumPy's.
  nb::object library_ = nb::borrow(numpy_library());
  bool is_on_gpu_ = false;
  std::shared_ptr<const Ports> ports_;
  std::map<std::string, Extents> true_shapes_;
};

}  // namespace

nb::dict call(Runner& runner, const nb::dict& inputs, const Dims& given, bool checks) {
  const Turn turn(runner);
  return Call(runner, inputs, given).run(checks);
}

}  // namespace netrun::python
