#include <netrun/editing.h>

#include "frontend/editor/format.h"
#include "frontend/editor/server.h"
#include "io/file.h"

namespace netrun {

std::string format_script(const std::string& script, const std::string& name) {
  return editor::format(script, name);
}

bool format_file(const std::filesystem::path& path, bool only_check) {
  const std::string before(io::map_file(path).text());
  const std::string after = format_script(before, path.string());
  if (after != before && !only_check) io::write_file(path, after);
  return after != before;
}

bool serve_editor(std::istream& input, std::ostream& output) { return editor::serve(input, output); }

}  // namespace netrun
