// The wheel's `dot -Tsvg -o OUTPUT INPUT`: Graphviz with one layout and one renderer linked in, so that it
// needs neither a folder of plugins nor a font library.

#include <graphviz/gvc.h>

#include <array>
#include <fstream>
#include <iostream>
#include <string>

extern "C" {
extern gvplugin_library_t gvplugin_core_LTX_library;
extern gvplugin_library_t gvplugin_dot_layout_LTX_library;
}

namespace {

/// With no font library, Graphviz knows the widths of a few fonts, and only by their exact names. Verdana's
/// are much the same as these, and most machines have one of the two.
constexpr const char* measured_font = "DejaVu Sans";

void set_font(Agraph_t* graph) {
  std::string key = "fontname";
  agsafeset(graph, key.data(), measured_font, "");
  for (Agraph_t* part = agfstsubg(graph); part != nullptr; part = agnxtsubg(part)) set_font(part);
  for (Agnode_t* node = agfstnode(graph); node != nullptr; node = agnxtnode(graph, node)) {
    agsafeset(node, key.data(), measured_font, "");
    for (Agedge_t* edge = agfstout(graph, node); edge != nullptr; edge = agnxtout(graph, edge))
      agsafeset(edge, key.data(), measured_font, "");
  }
}

void write_with_other_fonts(std::string_view svg, std::ostream& output) {
  const std::string font = std::string("font-family=\"") + measured_font;
  for (std::size_t at = 0; (at = svg.find(font)) != std::string_view::npos;
       svg.remove_prefix(at + font.size()))
    output << svg.substr(0, at) << font << ",Verdana,sans-serif";
  output << svg;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5 || std::string_view(argv[1]) != "-Tsvg" || std::string_view(argv[2]) != "-o") {
    std::cerr << "usage: dot -Tsvg -o OUTPUT INPUT\n";
    return 2;
  }
  const std::array<lt_symlist_t, 3> plugins{{
      {"gvplugin_core_LTX_library", &gvplugin_core_LTX_library},
      {"gvplugin_dot_layout_LTX_library", &gvplugin_dot_layout_LTX_library},
      {nullptr, nullptr},
  }};
  GVC_t* context = gvContextPlugins(plugins.data(), /*demand_loading=*/0);
  std::string text;
  std::getline(std::ifstream(argv[4]), text, '\0');
  Agraph_t* graph = agmemread(text.c_str());
  if (graph == nullptr) return 1;
  set_font(graph);
  char* svg = nullptr;
  std::size_t size = 0;
  if (gvLayout(context, graph, "dot") != 0 || gvRenderData(context, graph, "svg", &svg, &size) != 0) return 1;
  std::ofstream output(argv[3]);
  write_with_other_fonts({svg, size}, output);
  return output.flush() ? 0 : 1;
}
