#include "api/report/graphviz.h"

#include <netrun/error.h>

#include "io/file.h"
#include "io/process.h"
#include "io/temporary_folder.h"

namespace netrun::report {

std::filesystem::path find_graphviz() {
  if (const auto program = io::find_program("dot")) return *program;
  throw Error(
      "drawing a graph needs Graphviz's `dot` program; the package `graphviz` of apt or conda has it");
}

std::string render(const std::string& dot) {
  const io::TemporaryFolder folder;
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
