#include <netrun/pictures.h>

#include "api/report/graph.h"
#include "api/report/graphviz.h"
#include "api/report/page.h"
#include "api/report/trace.h"
#include "io/file.h"

namespace netrun {
namespace {

report::Outline outline_of(const Engine& engine, const Measurement& measurement) {
  return report::outline(engine, measurement.dims, measurement.profile);
}

}  // namespace

std::vector<Listing> list_script(const Engine& engine, const Measurement& measurement) {
  return outline_of(engine, measurement).listings;
}

void check_graphviz() { report::find_graphviz(); }

void save_graph(const std::filesystem::path& path, const Engine& engine, const Dims& given) {
  io::write_file(path, report::draw_graph(report::outline(engine, given, {})));
}

void save_report(const std::filesystem::path& path, const Engine& engine, const Measurement& measurement) {
  io::write_file(path, report::write_page(outline_of(engine, measurement), measurement.benchmark));
}

void save_trace(const std::filesystem::path& path, const Engine& engine, const Measurement& measurement) {
  io::write_file(path, report::write_trace(outline_of(engine, measurement)));
}

}  // namespace netrun
