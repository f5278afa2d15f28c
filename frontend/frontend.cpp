#include "frontend/frontend.h"

#include "frontend/interpreter/interpreter.h"
#include "io/file.h"

namespace netrun::frontend {

Compiled compile_file(const std::filesystem::path& path, const Options& options) {
  return compile_string(io::read_text(path), options, path);
}

Compiled compile_string(std::string text, const Options& options, const std::filesystem::path& path) {
  text = io::clean_text(text, path.string());
  Interpreter interpreter(options, Interpreter::Goal::graph);
  interpreter.run(text, path);
  if (interpreter.diagnostics().has_errors()) throw Error(interpreter.diagnostics().all());

  // An output with no stated type has the one that it would have without `precision`. Evaluating again
  // finds that out exactly, and spares every type rule from tracking two types.
  Interpreter plain(options, Interpreter::Goal::plain_types);
  if (interpreter.has_precision() && !interpreter.untyped_outputs().empty()) plain.run(std::move(text), path);
  return {interpreter.finish(plain.untyped_outputs()), interpreter.diagnostics().all()};
}

}  // namespace netrun::frontend
