#include "cli/onnx.h"

#include <fmt/format.h>

namespace netrun::cli {

void import_model(const Arguments& arguments) {
  const std::filesystem::path script = arguments.engine.empty()
                                           ? std::filesystem::path(arguments.file).replace_extension(".net")
                                           : std::filesystem::path(arguments.engine);
  if (script == arguments.file)
    throw UsageError(fmt::format("'{}' is not an ONNX model to import", arguments.file));
  if (arguments.engine.empty() && std::filesystem::exists(script))
    throw UsageError(fmt::format("'{}' exists; name it after -o to replace it", script.string()));
  for (const std::filesystem::path& path :
       import_onnx(arguments.file, script, arguments.script.onnx, arguments.script.readable))
    fmt::print("Wrote {}\n", path.string());
}

}  // namespace netrun::cli
