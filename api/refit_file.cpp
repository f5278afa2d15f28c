#include "api/refit_file.h"

#include <fmt/format.h>

#include "backend/engine/refit.h"
#include "frontend/weights.h"
#include "io/checkpoint.h"

namespace netrun::api {
namespace {

Tensors read_in_shapes_of(const Tensors& old, const std::string& source) {
  io::Checkpoint checkpoint = io::read_checkpoint(source);
  for (auto& [name, tensor] : checkpoint.tensors) {
    if (checkpoint.is_flat && old.contains(name) && old.at(name).size() == tensor.size())
      tensor = tensor.reshaped(old.at(name).shape());
  }
  return checkpoint.tensors;
}

Tensors read_weights(const ScriptOptions& options, const Tensors& old) {
  if (options.weight_tensors) return *options.weight_tensors;
  if (options.weights != "random") return read_in_shapes_of(old, *options.weights);
  Tensors weights = old;
  for (auto& [name, tensor] : weights) {
    if (is_float(tensor.type()))
      tensor = frontend::random_weight(name, tensor.shape(), options.seed).to(tensor.type());
  }
  return weights;
}

}  // namespace

std::vector<Diagnostic> refit_file(backend::EngineFile& file, const ScriptOptions& options) {
  if (!options.weights && !options.weight_tensors) return {};
  const std::string source =
      options.weights ? fmt::format("'{}'", *options.weights) : "the set of tensors given";
  const Tensors old = backend::weights_of(file.graph);
  if (old.empty()) throw Error("the engine has no weights to replace");
  Tensors unread = read_weights(options, old);
  Tensors weights;
  for (const auto& [name, tensor] : old) {
    if (!unread.contains(name))
      throw Error(fmt::format("{} has no weight '{}', which the engine needs", source, name));
    weights.insert(unread.extract(name));
  }
  auto [graph, warnings] = backend::refit(file.graph, weights);
  file.graph = std::move(graph);
  file.images.clear();

  std::erase_if(unread, [](const auto& entry) { return !is_float(entry.second.type()); });
  if (!unread.empty()) {
    warnings.push_back(
        {.severity = Diagnostic::Severity::warning,
         .message = fmt::format("the engine does not read {} float tensors of {}, such as '{}'",
                                unread.size(), source, unread.begin()->first),
         .notes = {"a refit adds no layer or bias; for that, build from the script"}});
  }
  return warnings;
}

}  // namespace netrun::api
