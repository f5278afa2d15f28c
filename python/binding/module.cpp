// `netrun._core`. `netrun/_core.pyi` has its types, and the rest of that package is its public face.

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <netrun/netrun.h>

#include <algorithm>

#include "python/binding/array.h"
#include "python/binding/call.h"
#include "python/binding/unlocked.h"

namespace netrun::python {
namespace {

/// Paths and messages cross as bytes, since they need not be UTF-8.
std::string from_bytes(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes to_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

/// Reads the fields of a `_loading.Request`.
class Request {
 public:
  explicit Request(nb::handle fields) : fields_(fields) {}

  ScriptOptions script() const {
    ScriptOptions options{.settings = get<std::map<std::string, std::string>>("settings"),
                          .precision = get<std::optional<std::string>>("precision"),
                          .ranges = from_bytes(get<nb::bytes>("ranges")),
                          .seed = get<std::uint64_t>("seed")};
    if (const auto path = get<std::optional<nb::bytes>>("weights_path")) options.weights = from_bytes(*path);
    if (const auto arrays = get<std::optional<nb::dict>>("weights"))
      options.weight_tensors = copy_weights(*arrays);
    if (const auto paths = get<std::optional<std::vector<nb::bytes>>>("readable"))
      std::ranges::transform(*paths, std::back_inserter(options.readable.emplace()), from_bytes);
    options.onnx.sizes = get<Dims>("sizes");
    options.onnx.layers = from_bytes(get<nb::bytes>("layers"));
    for (const auto& [name, ends] :
         get<std::map<std::string, std::pair<std::int64_t, std::optional<std::int64_t>>>>("bounds"))
      options.onnx.ranges[name] = {ends.first, ends.second};
    return options;
  }

  BuildOptions build() const {
    BuildOptions options{.device = Device::open(get<std::string>("device")),
                         .dims = get<Dims>("dims"),
                         .providers = get<std::vector<std::string>>("providers"),
                         .tune_seconds = get<std::optional<double>>("tune_seconds"),
                         .tactics = from_bytes(get<nb::bytes>("tactics")),
                         .seed = get<std::uint64_t>("seed")};
    report_to_python(options);
    return options;
  }

 private:
  template <class T>
  T get(const char* name) const {
    T value;
    if (nb::try_cast(fields_.attr(name), value)) return value;
    throw nb::type_error(("the option '" + std::string(name) + "' has a value of the wrong type").c_str());
  }

  nb::handle fields_;
};

Engine make_engine(const std::function<Engine()>& make) {
  std::optional<Engine> engine;
  unlocked([&] { engine = make(); });
  return *engine;
}

Engine build(const nb::bytes& source, bool is_path, nb::handle request) {
  // The device opens while the weights are copied and the script is read.
  const BuildOptions options = Request(request).build();
  const ScriptOptions script = Request(request).script();
  return make_engine([&, text = from_bytes(source)] {
    const Network network = is_path ? Network::from_file(text, script) : Network::from_string(text, script);
    for (const Diagnostic& warning : network.warnings()) warn(warning);
    return network.build(options);
  });
}

Engine load_engine(const nb::bytes& file, nb::handle request) {
  const BuildOptions options = Request(request).build();
  return make_engine([&, path = from_bytes(file)] {
    const Engine engine = Engine::load(path, options);
    engine.preload();
    return engine;
  });
}

nb::list describe(const std::vector<PortInfo>& ports) {
  nb::list described;
  for (const PortInfo& port : ports)
    described.append(nb::make_tuple(port.name, to_string(port.type), port.shape, port.labels));
  return described;
}

nb::list describe(const std::vector<DimensionInfo>& dimensions) {
  nb::list described;
  for (const DimensionInfo& dimension : dimensions)
    described.append(nb::make_tuple(dimension.name, dimension.min, dimension.max, dimension.tuned));
  return described;
}

void raise_in_python(const Error& error) {
  nb::list diagnostics;
  for (const Diagnostic& each : error.diagnostics()) {
    nb::list notes;
    for (const std::string& note : each.notes) notes.append(to_bytes(note));
    diagnostics.append(nb::make_tuple(to_bytes(each.message), to_bytes(each.file), each.line, each.column,
                                      to_bytes(each.source_line), notes));
  }
  const bool is_out_of_memory = dynamic_cast<const OutOfMemory*>(&error) != nullptr;
  const nb::object exception = nb::module_::import_("netrun._errors")
                                   .attr("make_error")(to_bytes(error.what()), diagnostics, is_out_of_memory);
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
}

void translate_errors(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    raise_in_python(error);
  }
}

void bind_engine(nb::module_& module) {
  nb::class_<Engine>(module, "Engine")
      .def("inputs", [](const Engine& engine) { return describe(engine.signature().inputs); })
      .def("outputs", [](const Engine& engine) { return describe(engine.signature().outputs); })
      .def("dimensions", [](const Engine& engine) { return describe(engine.signature().dimensions); })
      .def("gpu", [](const Engine& engine) { return engine.device().ordinal(); })
      .def("save",
           [](const Engine& engine, const nb::bytes& file) {
             unlocked([&, path = from_bytes(file)] { engine.save(path); });
           })
      .def("refit", [](const Engine& engine, const nb::dict& arrays) {
        return make_engine([&, weights = copy_weights(arrays)] { return engine.refit(weights); });
      });
}

void bind_runner(nb::module_& module) {
  nb::class_<Runner>(module, "Runner")
      .def(nb::init<const Engine&>())
      .def("call", &call)
      .def("check", [](Runner& runner) { unlocked([&] { runner.context.check(); }); });
}

}  // namespace
}  // namespace netrun::python

NB_MODULE(_core, module) {
  using namespace netrun::python;
  // A thread that still runs at exit keeps its objects, which is no leak of ours.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_errors);
  bind_engine(module);
  bind_runner(module);
  module.attr("version") = NETRUN_VERSION;
  module.def("build", &build);
  module.def("load_engine", &load_engine);
  module.def("load_plugins", [](const nb::bytes& library) { netrun::load_plugins(from_bytes(library)); });
}
