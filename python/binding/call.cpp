#include "python/binding/call.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "python/binding/unlocked.h"

namespace netrun::python {
namespace {

/// As many shapes as a context remembers.
constexpr std::size_t most_setups = 1024;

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

nb::object assign(const nb::object& target, const nb::object& elements) {
  target[nb::ellipsis()] = elements;
  return target;
}

/// One call's way from Python's arrays to the context and back.
class Call {
 public:
  Call(Runner& runner, const nb::dict& inputs, const Dims& given) : runner_(runner), given_(given) {
    for (const auto& [key, value] : inputs) {
      const auto name = nb::cast<std::string>(key);
      const Array& array = inputs_[name] = borrow(value, name);
      if (!is_on_gpu_ && (array.gpu || library_ == nullptr || library_->object.is(numpy_library().object)))
        library_ = array.library;
      is_on_gpu_ |= array.gpu.has_value();
    }
    if (library_ == nullptr) library_ = &numpy_library();
  }

  nb::dict run(bool checks) {
    if (!is_on_gpu_ && (runner_.gpu || needs_conversion())) return run_by_copying();
    Setup& setup = find_setup();
    if (const TensorInfo* port = setup.padded_port()) {
      if (!is_on_gpu_) return run_by_copying();
      throw Error("'" + port->name + "' has the format " + port->format +
                  ", which an array on a GPU cannot have; use linear, hwc or dhwc, or arrays in host memory");
    }
    bind_inputs(setup);
    nb::dict outputs = bind_outputs(setup);
    enqueue(setup, checks);
    update_originals(setup, outputs);
    trim(setup, outputs);
    return outputs;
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
        arrays[nb::cast(port.name)] = deliver(port, output->second);
    }
    return arrays;
  }

  nb::object deliver(const PortInfo& port, const Tensor& result) const {
    const Array* input = port.alias ? &inputs_.at(*port.alias) : nullptr;
    if (input == nullptr || input->is_read_only || input->view.type != port.type)
      return to_python(*library_, result);
    return assign(input->original ? input->original : input->object, to_python(*input->library, result));
  }

  /// For the `@alias` inputs that had to be copied.
  void update_originals(const Setup& setup, nb::dict& outputs) const {
    for (const auto& [port, name, maker] : setup.outputs()) {
      const Array* input = maker ? nullptr : &inputs_.at(*port->alias);
      if (input != nullptr && input->original) outputs[name] = assign(input->original, input->object);
    }
  }

  Setup& find_setup() {
    auto& setups = runner_.setups;
    const std::size_t hash = hash_of(*library_, inputs_, given_);
    const auto known = setups.find(hash);
    if (known != setups.end() && known->second.fits(*library_, inputs_, given_)) return known->second;
    // The elements of a shape tensor are read now, before any format is known.
    for (auto& [name, array] : inputs_) {
      if (!array.gpu && is_integer(array.view.type)) array.make_row_major();
    }
    Setup setup(runner_.context, runner_.gpu, *library_, inputs_, given_);
    if (setups.size() == most_setups) setups.clear();
    return setups.insert_or_assign(hash, std::move(setup)).first->second;
  }

  void bind_inputs(Setup& setup) {
    const Ports& ports = setup.ports();
    for (const TensorInfo& port : ports.inputs) {
      const auto input = inputs_.find(port.name);
      if (input == inputs_.end()) continue;
      Array& array = input->second;
      const bool is_unwritable =
          array.is_read_only && std::ranges::count(ports.outputs, port.name, &TensorInfo::alias) > 0;
      if (is_unwritable || !array.lies_as(port.strides)) array = array.copied_to(port.strides);
      setup.input_views.at(port.name).data = array.view.data;
    }
  }

  nb::dict bind_outputs(Setup& setup) const {
    nb::dict outputs;
    for (const auto& [port, name, maker] : setup.outputs()) {
      const Array* updated = maker ? nullptr : &inputs_.at(*port->alias);
      const auto [array, data] = maker ? maker->make() : Blank{updated->object, updated->view.data};
      outputs[name] = array;
      setup.output_views.at(port->name).data = data;
    }
    return outputs;
  }

  void enqueue(const Setup& setup, bool checks) const {
    void* stream = runner_.gpu ? current_stream(*library_, *runner_.gpu) : nullptr;
    // Nothing else would order a read of host memory after the run.
    const auto is_read_at_once = [](const TensorInfo& port) {
      return port.location == "host" || port.has_extent_from_data;
    };
    const bool waits = !runner_.gpu || (checks && setup.ports().can_fault) ||
                       std::ranges::any_of(setup.ports().outputs, is_read_at_once);
    unlocked([&] {
      runner_.context.prepare(setup.input_views, setup.output_views, given_);
      const bool is_captured = runner_.context.enqueue(stream);
      if (waits && !is_captured) runner_.context.check();
    });
  }

  void trim(const Setup& setup, nb::dict& outputs) const {
    for (const auto& [port, name, maker] : setup.outputs()) {
      if (port->has_extent_from_data)
        outputs[name] =
            library_->object.attr("trim")(outputs[name], runner_.context.output_shape(port->name));
    }
  }

  Runner& runner_;
  const Dims& given_;
  Arrays inputs_;
  /// That of an input on a GPU, else of one that is not NumPy's.
  const Library* library_ = nullptr;
  bool is_on_gpu_ = false;
};

}  // namespace

nb::dict call(Runner& runner, const nb::dict& inputs, const Dims& given, bool checks) {
  const Turn turn(runner);
  return Call(runner, inputs, given).run(checks);
}

}  // namespace netrun::python
