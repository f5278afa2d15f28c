#pragma once

#include <netrun/plugin_registry.h>

#include "ir/graph.h"

// A plugin is a `Call` whose tactics come from outside. All that it adds lies in the call's attributes, so
// passes and engine files carry it like any other call.

namespace netrun::ir {

/// A build-time argument.
using Field = std::variant<bool, Extent, double, std::string, Shape, std::vector<double>>;
using Fields = std::map<std::string, Field>;

/// One `cuda(...)` block of a script.
struct InlineKernel {
  std::string text;
  /// Where the text starts.
  std::string path;
  int line = 0;
  int column = 0;
  /// One to three extents each. Both are empty for a block of definitions, which is not launched.
  Shape grid;
  Shape block;
  Extent shared_bytes;
  Extent workspace_bytes;
  /// The script's values that the text mentions.
  Fields values;
  std::map<std::string, Type> types;

  bool is_launched() const { return !grid.empty(); }
};

struct PluginCall {
  PluginId id;
  /// The names of the inputs, then those of the outputs.
  std::vector<std::string> ports;
  Fields fields;
  /// From `@supports`; empty without it.
  std::vector<Type> types;
  std::vector<Format> formats;
  /// Without a body, the call's definition only gives the types and shapes of its ports.
  bool has_body = false;
  std::vector<InlineKernel> kernels;
  /// What the class saved when the engine was built.
  std::optional<std::string> state;

  /// Those that its code works on, even in a graph whose floats were widened to be the reference.
  std::vector<Type> port_types;
  /// What lowering has agreed on for each port; empty before that.
  std::vector<Format> port_formats;
  std::vector<bool> is_broadcast;
};

bool is_plugin(const Node& node);
/// A plugin without a body, which can be neither inlined nor folded.
bool is_opaque(const Node& node);

/// Of a node that `is_plugin`.
PluginCall plugin_of(const Node& node);
/// Replaces the layer and the attributes of `node`, which is a call.
void store_plugin(Node& node, const PluginCall& plugin);

/// The values of a node's inputs, then those of its outputs.
std::vector<Value> ports_of(const Graph& graph, const Node& node);

/// As `plugin 'demo::gram' version 1`.
std::string to_string(const PluginId& id);

}  // namespace netrun::ir
