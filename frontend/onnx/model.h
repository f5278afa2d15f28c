#pragma once

#include <netrun/tensor.h>

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "io/confinement.h"

// An ONNX model in plain structures, which keep protobuf's headers out of the rest of the importer.

namespace netrun::onnx {

struct Graph;

/// Within a function: the value of the caller's attribute `name`.
struct Reference {
  std::string name;
};

/// An attribute of a kind that netrun has no use for.
struct Opaque {};

using Attribute =
    std::variant<Opaque, Reference, std::int64_t, float, std::string, Tensor, std::shared_ptr<const Graph>,
                 std::vector<std::int64_t>, std::vector<float>, std::vector<std::string>>;
using Attributes = std::map<std::string, Attribute>;

/// An axis of a port. An open one has no size, and may have a name.
struct Axis {
  std::optional<std::int64_t> size;
  std::string name;
};

struct Port {
  std::string name;
  /// Nothing if the model states none, or one that netrun lacks.
  std::optional<Type> type;
  /// For messages: `string`, `sequence`. Empty if the model states no type.
  std::string type_name;
  std::optional<std::vector<Axis>> shape;
};

struct Node {
  std::string type;
  /// Empty for the standard one.
  std::string domain;
  std::string overload;
  std::string name;
  /// The module that the exporter found it in, such as `layer1.0.conv1`; may be empty.
  std::string scope;
  /// An empty name stands for an omitted one.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;
  /// What the model says of each output, if anything.
  std::vector<Port> stated_outputs;

  /// `Conv`, or `com.example.Warp`.
  std::string full_type() const { return domain.empty() ? type : domain + '.' + type; }
};

struct Graph {
  std::vector<Node> nodes;
  /// Without those that have an initializer.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  Tensors initializers;
};

/// Versions by domain.
using Opsets = std::map<std::string, std::int64_t>;

struct Function {
  Graph body;
  Attributes defaults;
  Opsets opsets;
};

struct Model {
  Graph graph;
  Opsets opsets;
  /// By `function_key`.
  std::map<std::string, Function> functions;
};

inline std::string function_key(const Node& node) { return node.full_type() + ':' + node.overload; }

/// The tensors keep the file's contents alive. Faults in the file are `Error`s.
Model read_model(const std::filesystem::path& path, const io::Confinement& confinement);

/// Nothing for one of ONNX's element types that netrun lacks.
std::optional<Type> element_type_of(std::int64_t code);
std::string element_type_name(std::int64_t code);

/// Whether the standard defines the node's operator as a function of others.
bool has_standard_function(const Node& node, const Opsets& opsets);
/// That function, for inputs like these.
std::optional<Function> standard_function(const Node& node, const Opsets& opsets,
                                          const std::vector<Port>& inputs);

}  // namespace netrun::onnx
