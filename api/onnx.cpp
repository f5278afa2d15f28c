#include "api/onnx.h"

#include <fmt/format.h>
#include <netrun/import.h>

#include "backend/module.h"
#include "frontend/onnx/importer.h"
#include "io/file.h"
#include "io/safetensors.h"

namespace netrun {
namespace {

namespace fs = std::filesystem;

onnx::Imported run_importer(const fs::path& model, const fs::path& script, const OnnxOptions& options,
                            const io::Confinement& confinement) {
  static const auto entry_point = backend::load_entry_point<decltype(netrun_import_onnx)>(
      NETRUN_ONNX_MODULE, "netrun_import_onnx", "the ONNX importer");
  onnx::Imported imported;
  entry_point(model, script, options, confinement, imported);
  return imported;
}

void check_destination(const fs::path& script, const OnnxOptions& options) {
  if (io::lowercase_extension(script) != ".net")
    throw Error(fmt::format("the name of a script ends in .net, unlike '{}'", script.string()));
  if (std::error_code missing; fs::equivalent(script, options.layers, missing))
    throw Error(fmt::format("writing '{}' would replace the layers that it needs", script.string()));
  io::check_writable(script);
}

/// Nobody named this file, and a model often lies beside a checkpoint of the same stem.
void check_weights_destination(const fs::path& script) {
  const fs::path weights = onnx::weights_path(script);
  std::error_code unknown;
  if (!fs::exists(weights, unknown)) return;
  if (fs::is_regular_file(script, unknown) && io::read_text(script).starts_with("# Imported from ")) return;
  throw Error(fmt::format("the weights would replace '{}'; remove it, or give the script another name",
                          weights.string()));
}

}  // namespace

frontend::Compiled api::compile_onnx(const fs::path& model, const OnnxOptions& onnx,
                                     frontend::Options options) {
  const fs::path script = model.string() + ".net";
  onnx::Imported imported = run_importer(model, script, onnx, options.confinement);
  if (!options.weights && !options.weight_tensors && !imported.weights.empty())
    options.weight_tensors = std::move(imported.weights);
  return frontend::compile_string(std::move(imported.script), options, script);
}

std::vector<std::string> api::open_dimensions(const ir::Graph& graph, const OnnxOptions& onnx) {
  std::vector<std::string> names;
  for (const ir::Dimension& dimension : graph.dimensions) {
    if (!onnx.has_limit(dimension.symbol.name())) names.push_back(dimension.symbol.name());
  }
  return names;
}

Diagnostic api::open_dimension_warning(const std::string& name) {
  return {.severity = Diagnostic::Severity::warning,
          .message = fmt::format(
              "the dimension '{}' has no range, so each new shape is compiled on first use", name),
          .notes = {fmt::format("--dim {}=MIN..MAX gives it one, as `bounds` does in Python", name)}};
}

void api::refuse_onnx_options(const OnnxOptions& onnx) {
  if (!onnx.ranges.empty() || !onnx.layers.empty() || onnx.keep_names)
    throw Error("ranges of dimensions, --layers and --keep-names are only for an ONNX model");
}

bool is_onnx_file(const fs::path& path) { return io::lowercase_extension(path) == ".onnx"; }

std::vector<fs::path> import_onnx(const fs::path& model, const fs::path& script, const OnnxOptions& options,
                                  const std::optional<std::vector<std::string>>& readable) {
  check_destination(script, options);
  const onnx::Imported imported = run_importer(model, script, options, io::Confinement(readable));
  std::vector<fs::path> written{script};
  if (!imported.weights.empty()) {
    check_weights_destination(script);
    io::write_safetensors(written.emplace_back(onnx::weights_path(script)), imported.weights);
  }
  io::write_file(script, imported.script);
  return written;
}

}  // namespace netrun
