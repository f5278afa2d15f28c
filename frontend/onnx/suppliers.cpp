#include "frontend/onnx/suppliers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <netrun/error.h>
#include <netrun/plugin_registry.h>

#include <algorithm>

#include "frontend/onnx/names.h"
#include "frontend/onnx/operation.h"

namespace netrun::onnx {
namespace {

Code argument_for(const Attribute& attribute, const std::string& name, Builder& builder) {
  const auto convert = [&]<class T>(const T& value) -> Code {
    if constexpr (std::is_same_v<T, std::string>) {
      return onnx::quoted(value);
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      Codes texts;
      for (const std::string& text : value) texts.push_back(onnx::quoted(text));
      return texts;
    } else if constexpr (std::is_same_v<T, Tensor>) {
      return builder.constant(value);
    } else if constexpr (std::is_arithmetic_v<T> || std::ranges::range<T>) {
      return value;
    } else {
      Operation::refuse(fmt::format("the attribute '{}', which no layer can take", name));
    }
  };
  return std::visit(convert, attribute);
}

/// Takes out the attribute with which TensorRT's models choose among classes of one name.
std::optional<std::string> take_choice(Node& node, const std::string& name) {
  const auto entry = node.attributes.extract(name);
  const std::string* text = entry ? std::get_if<std::string>(&entry.mapped()) : nullptr;
  return text != nullptr ? std::optional(*text) : std::nullopt;
}

/// Without such a choice, version 1 in the namespace that is the node's domain, or else in none.
std::optional<PluginInfo> find_class(Node& node) {
  const std::string version = take_choice(node, "plugin_version").value_or("1");
  const std::optional<std::string> stated = take_choice(node, "plugin_namespace");
  if (identifier(node.type) != node.type || is_builtin(node.type)) return std::nullopt;
  for (const std::string& name_space : {stated.value_or(node.domain), stated.value_or("")}) {
    for (const PluginInfo& info : registered_plugins()) {
      if (info.id == PluginId{node.type, version, name_space}) return info;
    }
  }
  return std::nullopt;
}

std::string declaration_of(const PluginInfo& info, const Node& node) {
  std::vector<std::string> parameters;
  std::vector<std::string> outputs;
  while (parameters.size() < node.inputs.size())
    parameters.push_back(fmt::format("input{}", parameters.size()));
  while (outputs.size() < node.outputs.size()) outputs.push_back(fmt::format("output{}", outputs.size()));
  for (const PluginField& field : info.fields) parameters.push_back(identifier(field.name) + " = none");
  const std::string& name_space = info.id.name_space;
  return fmt::format("plugin {}({}) -> {} @version({}){}", node.type, fmt::join(parameters, ", "),
                     fmt::join(outputs, ", "), onnx::quoted(info.id.version).text,
                     name_space.empty() ? "" : fmt::format(" @namespace({})", onnx::quoted(name_space).text));
}

bool contradicts(const Port& stated, const Value& value) {
  const auto agrees = [](const Axis& axis, const Extent& extent) {
    return !axis.size || !extent.constant() || axis.size == extent.constant();
  };
  return stated.shape && !std::ranges::equal(*stated.shape, value.shape(), agrees);
}

}  // namespace

bool Suppliers::has_layer(const Node& node) const {
  return !script_.layers_name.empty() &&
         builder_.session().has_member(script_.layers_name, identifier(node.type));
}

std::vector<Value> Suppliers::call_layer(const Node& node, const std::vector<Value>& inputs) {
  return call_by_name(script_.layers_name + '.' + identifier(node.type), node, inputs);
}

bool Suppliers::has_plugin(const Node& node) {
  Node copy = node;
  return find_class(copy).has_value();
}

std::vector<Value> Suppliers::call_plugin(const Node& node, const std::vector<Value>& inputs) {
  Node plain = node;
  const std::string declaration = declaration_of(find_class(plain).value(), node);
  if (std::ranges::count(script_.plugins, declaration) == 0) {
    if (!script_.names.insert(node.type).second)
      Operation::refuse("a name that the script has given to something else");
    builder_.session().execute(declaration);
    script_.plugins.push_back(declaration);
  }
  std::vector<Value> results = call_by_name(node.type, plain, inputs);
  // A class may leave its outputs' shapes to a declaration, which only the user can write.
  for (std::size_t i = 0; i < node.stated_outputs.size(); ++i) {
    if (contradicts(node.stated_outputs[i], results[i]))
      Operation::refuse(
          "a class that gives another shape than the model states; declare it in --layers FILE.net");
  }
  return results;
}

std::vector<Value> Suppliers::call_by_name(std::string name, const Node& node,
                                           const std::vector<Value>& inputs) {
  Code code = call("", Codes(inputs.begin(), inputs.end()));
  code.text = std::move(name);
  for (const auto& [label, attribute] : node.attributes)
    code.parts.emplace_back(Code::Kind::named, identifier(label),
                            Codes{argument_for(attribute, label, builder_)});
  std::vector<Value> results = builder_.evaluate_all(code);
  if (results.size() < node.outputs.size())
    throw Error(fmt::format("its layer gives {} of its {} outputs", results.size(), node.outputs.size()));
  return results;
}

}  // namespace netrun::onnx
