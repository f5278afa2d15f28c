// The wheel's `dot`: Graphviz with one layout and the plain renderers linked in, so that it needs neither a
// folder of plugins nor a font library.

#include <graphviz/gvc.h>

#include <array>

extern "C" {
extern gvplugin_library_t gvplugin_core_LTX_library;
extern gvplugin_library_t gvplugin_dot_layout_LTX_library;
}

int main(int argc, char** argv) {
  const std::array<lt_symlist_t, 3> plugins{{
      {"gvplugin_core_LTX_library", &gvplugin_core_LTX_library},
      {"gvplugin_dot_layout_LTX_library", &gvplugin_dot_layout_LTX_library},
      {nullptr, nullptr},
  }};
  GVC_t* context = gvContextPlugins(plugins.data(), /*demand_loading=*/0);
  gvParseArgs(context, argc, argv);
  graph_t* graph = gvNextInputGraph(context);
  if (graph == nullptr || gvLayoutJobs(context, graph) != 0 || gvRenderJobs(context, graph) != 0) return 1;
  gvFinalize(context);
  return gvFreeContext(context);
}
