// The one file that sees protobuf and the ONNX library.

#include <fmt/format.h>
#include <netrun/error.h>
#include <onnx/defs/attr_proto_util.h>
#include <onnx/defs/schema.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "frontend/onnx/external_data.h"
#include "frontend/onnx/model.h"
#include "frontend/onnx/names.h"
#include "io/decode.h"
#include "io/file.h"
#include "ir/elements.h"

namespace netrun::onnx {
namespace {

namespace proto = ::onnx;
using proto::AttributeProto;
using proto::TensorProto;

constexpr std::pair<TensorProto::DataType, Type> element_types[] = {
    {TensorProto::DOUBLE, Type::f64},       {TensorProto::FLOAT, Type::f32},
    {TensorProto::FLOAT16, Type::f16},      {TensorProto::BFLOAT16, Type::bf16},
    {TensorProto::FLOAT8E4M3FN, Type::fp8}, {TensorProto::INT64, Type::i64},
    {TensorProto::INT32, Type::i32},        {TensorProto::INT16, Type::i16},
    {TensorProto::INT8, Type::i8},          {TensorProto::UINT64, Type::u64},
    {TensorProto::UINT32, Type::u32},       {TensorProto::UINT16, Type::u16},
    {TensorProto::UINT8, Type::u8},         {TensorProto::BOOL, Type::boolean}};

std::string domain_of(const std::string& name) { return name == "ai.onnx" ? "" : name; }

template <class Proto>
Opsets read_opsets(const Proto& owner) {
  Opsets opsets;
  for (const auto& opset : owner.opset_import()) opsets[domain_of(opset.domain())] = opset.version();
  // A later opset may give an operator another meaning, with the same inputs and attributes.
  constexpr std::int64_t newest = 29;
  if (const auto standard = opsets.find(""); standard != opsets.end() && standard->second > newest)
    throw Error(fmt::format("its opset is {}; export it for {} or earlier, which netrun knows",
                            standard->second, newest));
  return opsets;
}

Port read_port(const proto::ValueInfoProto& info) {
  Port port{info.name()};
  const proto::TypeProto& type = info.type();
  if (!type.has_tensor_type()) {
    if (type.value_case() != proto::TypeProto::VALUE_NOT_SET)
      port.type_name = type.has_sequence_type() ? "sequence" : type.has_optional_type() ? "optional" : "map";
    return port;
  }
  if (const int code = type.tensor_type().elem_type(); code != TensorProto::UNDEFINED) {
    port.type = element_type_of(code);
    port.type_name = element_type_name(code);
  }
  if (!type.tensor_type().has_shape()) return port;
  port.shape.emplace();
  for (const auto& axis : type.tensor_type().shape().dim()) {
    // Some exporters write -1 for an open axis.
    const bool is_fixed = axis.has_dim_value() && axis.dim_value() >= 0;
    port.shape->push_back({is_fixed ? std::optional(axis.dim_value()) : std::nullopt, axis.dim_param()});
  }
  return port;
}

void check_count(std::int64_t actual, std::int64_t expected, std::string_view unit) {
  if (actual != expected) throw Error(fmt::format("it holds {} {} instead of {}", actual, unit, expected));
}

/// From a list of numbers. Integer lists hold the bits of the narrow floats.
template <class Numbers>
Tensor from_numbers(const Numbers& numbers, Type type, const std::vector<std::int64_t>& shape) {
  check_count(numbers.size(), element_count(shape), "elements");
  const Tensor tensor(type, shape);
  const std::size_t size = size_of(type);
  for (int i = 0; i < numbers.size(); ++i) std::memcpy(tensor.data() + (i * size), &numbers[i], size);
  return tensor;
}

/// Turns protobuf's messages into the plain structures.
class Reader {
 public:
  /// Tensors view the bytes of `owner`, if there is one.
  Reader(std::shared_ptr<const void> owner, ExternalData external)
      : owner_(std::move(owner)), external_(std::move(external)) {}

  Graph read_graph(const proto::GraphProto& source) {
    if (source.sparse_initializer_size() > 0) throw Error("sparse initializers are not supported");
    Graph graph;
    for (const auto& tensor : source.initializer()) graph.initializers[tensor.name()] = read_tensor(tensor);
    for (const auto& input : source.input()) {
      if (!graph.initializers.contains(input.name())) graph.inputs.push_back(read_port(input));
    }
    for (const auto& output : source.output()) graph.outputs.push_back(read_port(output));
    std::map<std::string, Port> stated;
    for (const auto* infos : {&source.value_info(), &source.output()}) {
      for (const auto& info : *infos) stated[info.name()] = read_port(info);
    }
    for (const auto& node : source.node()) {
      Node& added = graph.nodes.emplace_back(read_node(node));
      for (const std::string& name : added.outputs) added.stated_outputs.push_back(stated[name]);
    }
    return graph;
  }

  Function read_function(const proto::FunctionProto& source) {
    Function function{.opsets = read_opsets(source)};
    for (const std::string& name : source.input()) function.body.inputs.push_back({name});
    for (const std::string& name : source.output()) function.body.outputs.push_back({name});
    for (const auto& node : source.node()) function.body.nodes.push_back(read_node(node));
    for (const auto& fallback : source.attribute_proto())
      function.defaults[fallback.name()] = read_attribute(fallback);
    return function;
  }

  Attribute read_attribute(const AttributeProto& source) {
    if (!source.ref_attr_name().empty()) return Reference{source.ref_attr_name()};
    switch (source.type()) {
      case AttributeProto::INT:
        return source.i();
      case AttributeProto::FLOAT:
        return source.f();
      case AttributeProto::STRING:
        return source.s();
      case AttributeProto::TENSOR:
        return read_tensor(source.t());
      case AttributeProto::GRAPH:
        return std::make_shared<const Graph>(read_graph(source.g()));
      case AttributeProto::INTS:
        return std::vector<std::int64_t>(source.ints().begin(), source.ints().end());
      case AttributeProto::FLOATS:
        return std::vector<float>(source.floats().begin(), source.floats().end());
      case AttributeProto::STRINGS:
        return std::vector<std::string>(source.strings().begin(), source.strings().end());
      default:
        return Opaque{};
    }
  }

 private:
  Node read_node(const proto::NodeProto& source) {
    Node node{.type = source.op_type(),
              .domain = domain_of(source.domain()),
              .overload = source.overload(),
              .name = source.name(),
              .scope = scope_of_node_name(source.name()),
              .inputs = {source.input().begin(), source.input().end()},
              .outputs = {source.output().begin(), source.output().end()}};
    for (const auto& entry : source.metadata_props()) {
      if (entry.key() == "pkg.torch.onnx.name_scopes") node.scope = scope_of_name_list(entry.value());
    }
    for (const auto& attribute : source.attribute())
      node.attributes[attribute.name()] = read_attribute(attribute);
    return node;
  }

  Tensor read_tensor(const TensorProto& source) {
    try {
      const std::optional<Type> type = element_type_of(source.data_type());
      if (!type)
        throw Error(fmt::format("its type {} is not supported", element_type_name(source.data_type())));
      // A boolean may be stored as any byte.
      const Type stored = type == Type::boolean ? Type::u8 : *type;
      return read_elements(source, stored, {source.dims().begin(), source.dims().end()}).to(*type);
    } catch (const Error& error) {
      throw Error(fmt::format("cannot read the tensor '{}': {}", printable(source.name()),
                              error.diagnostics().front().message));
    }
  }

  Tensor read_elements(const TensorProto& source, Type type, const std::vector<std::int64_t>& shape) {
    if (source.data_location() == TensorProto::EXTERNAL) {
      std::map<std::string, std::string> place;
      for (const auto& entry : source.external_data()) place[entry.key()] = entry.value();
      return external_.read(place, type, shape);
    }
    if (source.has_raw_data()) {
      const auto bytes = std::as_bytes(std::span(source.raw_data()));
      check_count(std::ssize(bytes), byte_count(type, shape), "bytes");
      const io::MappedFile held{{owner_, const_cast<std::byte*>(bytes.data())}, bytes.size()};
      const Tensor view = io::tensor_at(held, 0, type, shape);
      return owner_ ? view : view.copy();
    }
    if (type == Type::f32) return from_numbers(source.float_data(), type, shape);
    if (type == Type::f64) return from_numbers(source.double_data(), type, shape);
    if (type == Type::i64) return from_numbers(source.int64_data(), type, shape);
    if (type == Type::u64 || type == Type::u32) return from_numbers(source.uint64_data(), type, shape);
    return from_numbers(source.int32_data(), type, shape);
  }

  std::shared_ptr<const void> owner_;
  ExternalData external_;
};

Model parse_model(const io::MappedFile& file, ExternalData external) {
  if (file.text().starts_with("version https://git-lfs"))
    throw Error("this is a Git LFS pointer and not the model; 'git lfs pull' fetches that");
  const auto source = std::make_shared<proto::ModelProto>();
  if (file.size > INT_MAX || !source->ParseFromArray(file.data.get(), static_cast<int>(file.size)) ||
      !source->has_graph()) {
    throw Error("this is not an ONNX model, or it is cut short");
  }
  Reader reader(source, std::move(external));
  Model model{reader.read_graph(source->graph()), read_opsets(*source)};
  for (const auto& function : source->functions()) {
    const Node caller{function.name(), domain_of(function.domain()), function.overload()};
    model.functions[function_key(caller)] = reader.read_function(function);
  }
  return model;
}

const proto::OpSchema* find_schema(const Node& node, const Opsets& opsets) {
  const auto opset = opsets.find(node.domain);
  if (opset == opsets.end()) return nullptr;
  return proto::OpSchemaRegistry::Schema(node.type, static_cast<int>(opset->second), node.domain);
}

/// With the attributes that a function's body can depend on.
proto::NodeProto to_proto(const Node& node) {
  proto::NodeProto result;
  result.set_op_type(node.type);
  for (const std::string& name : node.inputs) result.add_input(name);
  for (const std::string& name : node.outputs) result.add_output(name);
  for (const auto& [name, attribute] : node.attributes) {
    const auto add = [&]<class T>(const T& value) {
      if constexpr (!std::is_same_v<T, Tensor> && requires { proto::MakeAttribute(name, value); })
        *result.add_attribute() = proto::MakeAttribute(name, value);
    };
    std::visit(add, attribute);
  }
  return result;
}

proto::TypeProto to_proto(const Port& port) {
  proto::TypeProto result;
  if (!port.type || !port.shape) return result;
  auto& tensor = *result.mutable_tensor_type();
  tensor.set_elem_type(
      std::ranges::find(element_types, *port.type, [](auto pair) { return pair.second; })->first);
  auto& shape = *tensor.mutable_shape();
  for (const Axis& axis : *port.shape) {
    auto& added = *shape.add_dim();
    if (axis.size) added.set_dim_value(*axis.size);
  }
  return result;
}

std::optional<proto::FunctionProto> function_body(const proto::OpSchema& schema, const Node& node,
                                                  const std::vector<Port>& inputs) {
  if (schema.HasFunction()) return *schema.GetFunction(schema.function_opset_versions().back());
  std::vector<proto::TypeProto> types;
  for (const Port& input : inputs) types.push_back(to_proto(input));
  const proto::NodeProto caller = to_proto(node);
  proto::FunctionProto body;
  const int version = schema.context_dependent_function_opset_versions().back();
  if (!schema.BuildContextDependentFunction(proto::FunctionBodyBuildContextImpl(caller, types), body,
                                            version))
    return std::nullopt;
  return body;
}

}  // namespace

Model read_model(const std::filesystem::path& path, const io::Confinement& confinement) {
  const io::MappedFile file = io::map_file(path);
  try {
    return parse_model(file, {path, confinement});
  } catch (const Error& error) {
    throw Error(Diagnostic{.message = error.diagnostics().front().message, .file = path.string()});
  }
}

std::optional<Type> element_type_of(std::int64_t code) {
  for (const auto& [theirs, ours] : element_types) {
    if (theirs == code) return ours;
  }
  return std::nullopt;
}

std::string element_type_name(std::int64_t code) {
  if (code < 0 || code > INT_MAX || !TensorProto::DataType_IsValid(static_cast<int>(code)))
    return fmt::format("number {}", code);
  return std::string(TensorProto::DataType_Name(static_cast<TensorProto::DataType>(code)));
}

bool has_standard_function(const Node& node, const Opsets& opsets) {
  const proto::OpSchema* schema = find_schema(node, opsets);
  if (schema == nullptr || !(schema->HasFunction() || schema->HasContextDependentFunction())) return false;
  // A model of a newer opset than the library knows may ask for more than this definition gives.
  // A subgraph never reaches the code that writes the definition, which would do without it.
  const auto is_known = [&](const auto& entry) {
    return schema->attributes().contains(entry.first) &&
           !std::holds_alternative<std::shared_ptr<const Graph>>(entry.second);
  };
  return std::ranges::all_of(node.attributes, is_known) && std::ssize(node.inputs) <= schema->max_input();
}

std::optional<Function> standard_function(const Node& node, const Opsets& opsets,
                                          const std::vector<Port>& inputs) {
  if (!has_standard_function(node, opsets)) return std::nullopt;
  const proto::OpSchema& schema = *find_schema(node, opsets);
  std::optional<proto::FunctionProto> body;
  try {
    body = function_body(schema, node, inputs);
  } catch (const std::exception& error) {
    // The library reports a node that it cannot define with exceptions of several types.
    throw Error(printable(error.what()));
  }
  if (!body) return std::nullopt;
  Reader reader(nullptr, {{}, {}});
  Function function = reader.read_function(*body);
  for (const auto& [name, attribute] : schema.attributes()) {
    if (attribute.default_value.has_type())
      function.defaults[name] = reader.read_attribute(attribute.default_value);
  }
  return function;
}

}  // namespace netrun::onnx
