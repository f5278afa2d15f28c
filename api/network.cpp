#include <fmt/format.h>
#include <netrun/checkpoint.h>
#include <netrun/network.h>

#include <algorithm>
#include <variant>

#include "api/network_graph.h"
#include "api/onnx.h"
#include "api/ranges.h"
#include "api/refit_file.h"
#include "api/reload.h"
#include "api/runtime/describe.h"
#include "api/runtime/layers.h"
#include "api/runtime/port_files.h"
#include "api/runtime/ports.h"
#include "api/runtime/state.h"
#include "backend/checking/random_inputs.h"
#include "backend/engine/refit.h"
#include "frontend/frontend.h"
#include "io/file.h"
#include "io/read_log.h"

namespace netrun {

struct Network::State {
  /// A script's graph, or an engine file that holds one.
  std::variant<ir::Graph, backend::EngineFile> source;
  std::vector<Diagnostic> warnings;
  /// An ONNX model's dimensions that were given no range, which general plans would need.
  std::vector<std::string> open_dimensions;
  std::vector<std::filesystem::path> files;
  std::vector<io::Mapping> mappings;
  Signature signature;

  const ir::Graph& graph() const {
    const auto* file = std::get_if<backend::EngineFile>(&source);
    return file != nullptr ? file->graph : std::get<ir::Graph>(source);
  }

  /// For those who read the weights, which view their files.
  const ir::Graph& intact_graph() const {
    const auto stale = std::ranges::find_if(mappings, &io::Mapping::is_stale);
    if (stale == mappings.end()) return graph();
    throw Error(fmt::format("'{}' has been written over since the network was read: read the network again",
                            stale->path.string()));
  }
};

namespace {

io::Confinement confinement_of(const ScriptOptions& options) {
  std::optional<std::vector<std::string>> readable = options.readable;
  // The importer's script imports it.
  if (readable && !options.onnx.layers.empty()) readable->push_back(options.onnx.layers);
  return io::Confinement(readable);
}

frontend::Options frontend_options(const ScriptOptions& options) {
  if (options.weights && options.weight_tensors) throw Error("give `weights` or `weight_tensors`, not both");
  return {.settings = options.settings,
          .weights = options.weights,
          .weight_tensors = options.weight_tensors,
          .precision = options.precision,
          .seed = options.seed,
          .confinement = confinement_of(options)};
}

backend::EngineFile read_engine(const std::filesystem::path& path, const ScriptOptions& options) {
  if (!options.settings.empty() || options.precision || !options.ranges.empty()) {
    throw Error(fmt::format("'{}' is an engine, whose settings and precision were fixed when it was built",
                            path.string()));
  }
  if (options.readable)
    throw Error(
        fmt::format("'{}' is an engine, which holds compiled code and cannot be confined", path.string()));
  return backend::read_engine_file(path);
}

}  // namespace

Network::Network(State state) {
  state.signature = api::describe_network(state.graph());
  state_ = std::make_shared<State>(std::move(state));
}

Network Network::from_file(const std::filesystem::path& path, const ScriptOptions& options) {
  const io::ReadLog log;
  const std::string extension = io::lowercase_extension(path);
  if (is_onnx_file(path)) {
    frontend::Compiled compiled = api::compile_with_ranges(options, [&](const ScriptOptions& stated) {
      return api::compile_onnx(path, stated.onnx, frontend_options(stated));
    });
    std::vector<std::string> open = api::open_dimensions(compiled.graph, options.onnx);
    return Network({std::move(compiled.graph), std::move(compiled.warnings), std::move(open), log.paths(),
                    log.mappings()});
  }
  api::refuse_onnx_options(options.onnx);
  if (extension == ".engine" || backend::is_engine_file(path)) {
    backend::EngineFile file = read_engine(path, options);
    std::vector<Diagnostic> warnings = api::refit_file(file, options);
    return Network({std::move(file), std::move(warnings), {}, log.paths(), log.mappings()});
  }
  if (is_checkpoint(path) && std::filesystem::is_regular_file(path))
    throw Error(
        fmt::format("'{}' holds weights, not a network; a script reads it with `weights`", path.string()));
  frontend::Compiled compiled = api::compile_with_ranges(options, [&](const ScriptOptions& stated) {
    return frontend::compile_file(path, frontend_options(stated));
  });
  return Network({std::move(compiled.graph), std::move(compiled.warnings), {}, log.paths(), log.mappings()});
}

Network Network::from_string(const std::string& script, const ScriptOptions& options) {
  const io::ReadLog log;
  frontend::Compiled compiled = api::compile_with_ranges(options, [&](const ScriptOptions& stated) {
    return frontend::compile_string(script, frontend_options(stated));
  });
  return Network({std::move(compiled.graph), std::move(compiled.warnings), {}, log.paths(), log.mappings()});
}

const ir::Graph& api::graph_of(const Network& network) { return network.state().intact_graph(); }

const std::vector<Diagnostic>& Network::warnings() const { return state_->warnings; }

const std::vector<std::filesystem::path>& Network::files() const { return state_->files; }
const Signature& Network::signature() const { return state_->signature; }

std::vector<LayerInfo> Network::layers(const Dims& given) const {
  return api::describe_layers(state_->graph(), given);
}

Network Network::with_ranges(const std::map<std::string, std::optional<DynamicRange>>& ranges) const {
  // Ranges can change the steps, so an engine's tactics are left behind.
  ir::Graph graph = state_->graph();
  for (const auto& [tensor, range] : ranges) api::set_range(graph, tensor, range);
  return Network(
      {std::move(graph), state_->warnings, state_->open_dimensions, state_->files, state_->mappings});
}

Dims Network::resolve_dims(const Tensors& inputs, const Dims& given) const {
  const ir::Graph& graph = state_->graph();
  Tensors converted;
  for (const auto& [name, tensor] : inputs) {
    converted[name] = api::convert_input(graph, graph.inputs[api::find_input(graph, name)], tensor);
  }
  Dims dims = backend::resolve_dims(graph, converted, given);
  ir::specialize(graph, dims);  // Throws if a condition on the dimensions fails.
  return dims;
}

Tensors Network::load_inputs(const Files& files, const Dims& given) const {
  return api::load_inputs(state_->graph(), files, given);
}

Tensors Network::random_inputs(const Dims& given, std::uint64_t seed) const {
  const ir::Graph graph = ir::specialize(state_->graph(), backend::resolve_dims(state_->graph(), {}, given));
  const std::vector<Tensor> values = backend::random_inputs(graph, seed);
  Tensors inputs;
  for (std::size_t port = 0; port < values.size(); ++port) inputs[graph.inputs[port].name] = values[port];
  return inputs;
}

void Network::check_output_files(const Files& files) const {
  api::check_output_files(state_->graph(), files);
}

Tensors Network::load_expected(const Files& files, const Dims& given) const {
  const ir::Graph& graph = state_->graph();
  const Dims dims = backend::resolve_dims(graph, {}, given);
  Tensors expected;
  for (const auto& [name, path] : files) {
    expected[name] =
        api::at_port(graph.outputs[api::find_output(graph, name)], [&] { return load_tensor(path, name); });
    api::check_expected(graph, dims, name, expected[name]);
  }
  return expected;
}

Engine Network::build(const BuildOptions& options) const {
  api::require_ranges(state_->graph());
  std::vector<Dims> profiles = backend::profiles_of(state_->graph());
  for (Dims& profile : profiles) {
    for (const auto& [name, value] : options.dims) profile[name] = value;
    profile = backend::resolve_dims(state_->graph(), {}, profile);
  }
  const auto* file = std::get_if<backend::EngineFile>(&state_->source);
  const auto engine = file != nullptr
                          ? std::make_shared<Engine::State>(*file, api::with_device(options))
                          : std::make_shared<Engine::State>(backend::with_own_weights(state_->intact_graph()),
                                                            api::with_device(options));
  for (const Dims& profile : profiles) engine->build(profile);
  if (options.dims.size() < state_->graph().dimensions.size()) {
    if (state_->open_dimensions.empty()) {
      engine->build_general();
    } else if (options.on_warning) {
      options.on_warning(api::open_dimension_warning(state_->open_dimensions.front()));
    }
  }
  return api::reload_if_asked(engine);
}

}  // namespace netrun
