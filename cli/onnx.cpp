#include "cli/onnx.h"

#include <fmt/format.h>

#include <algorithm>

namespace netrun::cli {
namespace {

/// A raw buffer has no shape of its own, so it tells the importer nothing.
std::optional<Tensor> find_input(const std::vector<std::string>& words, const std::string& name) {
  const std::string prefix = name + '=';
  const auto word =
      std::ranges::find_if(words, [&](const std::string& text) { return text.starts_with(prefix); });
  const bool is_bare = word == words.end() && words.size() == 1 && std::filesystem::exists(words[0]);
  if (word == words.end() && !is_bare) return std::nullopt;
  const std::filesystem::path file = is_bare ? words[0] : word->substr(prefix.size());
  return is_raw_file(file) ? std::nullopt : std::optional(load_tensor(file, name));
}

}  // namespace

void share_with_importer(Arguments& arguments) {
  if (!is_onnx_file(arguments.file)) return;
  OnnxOptions& options = arguments.script.onnx;
  options.sizes = arguments.dims;
  options.read_input = [words = arguments.inputs](const std::string& name) {
    return find_input(words, name);
  };
}

void import_model(const Arguments& arguments) {
  const std::filesystem::path script = arguments.engine.empty()
                                           ? std::filesystem::path(arguments.file).replace_extension(".net")
                                           : std::filesystem::path(arguments.engine);
  if (arguments.engine.empty() && std::filesystem::exists(script))
    throw UsageError(fmt::format("'{}' exists; name it after -o to replace it", script.string()));
  for (const std::filesystem::path& path :
       import_onnx(arguments.file, script, arguments.script.onnx, arguments.script.readable))
    fmt::print("Wrote {}\n", path.string());
}

}  // namespace netrun::cli
