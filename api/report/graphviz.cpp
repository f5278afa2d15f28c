#include "api/report/graphviz.h"

#include <fmt/format.h>
#include <netrun/error.h>

#include <cstdlib>

#include "io/file.h"
#include "io/process.h"

namespace netrun::report {
namespace {

namespace fs = std::filesystem;

class TemporaryFolder {
 public:
  TemporaryFolder() : path_((fs::temp_directory_path() / "netrun-XXXXXX").string()) {
    if (::mkdtemp(path_.data()) == nullptr) throw Error(fmt::format("cannot make the folder '{}'", path_));
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  std::string file(const char* name) const { return fs::absolute(fs::path(path_) / name).string(); }

 private:
  std::string path_;
};

}  // namespace

fs::path find_graphviz() {
  if (const auto program = io::find_program("dot")) return *program;
  throw Error(
      "drawing a graph needs Graphviz's `dot` program; the package `graphviz` of apt or conda has it");
}

std::string render(const std::string& dot) {
  const TemporaryFolder folder;
  io::write_file(folder.file("graph.dot"), dot);
  const io::Outcome outcome = io::run_program(
      {find_graphviz().string(), "-Tsvg", "-o", folder.file("graph.svg"), folder.file("graph.dot")}, {});
  if (!outcome.succeeded) throw Error("Graphviz could not draw the graph: " + outcome.messages);
  const std::string document = io::read_text(folder.file("graph.svg"));
  const std::size_t start = document.find("<svg");
  if (start == std::string::npos) throw Error("Graphviz wrote no SVG");
  return document.substr(start);
}

}  // namespace netrun::report
