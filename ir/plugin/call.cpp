// A field is an attribute of its own name. The names of the others start with '@'.

#include "ir/plugin/call.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <netrun/error.h>

#include <algorithm>
#include <charconv>

namespace netrun::ir {
namespace {

using Attributes = std::map<std::string, Attribute>;

/// Keeps a plugin from being taken for a layer of the library.
constexpr std::string_view layer_prefix = "plugin:";
/// Ends the name of a list of floats, which an attribute can hold only as text.
constexpr std::string_view floats_suffix = "[]";

Error damaged(std::string_view name) {
  return Error(fmt::format("a plugin's attribute '{}' is missing or damaged", name));
}

std::vector<std::string> split_words(std::string_view text) {
  std::vector<std::string> words;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find(' ', start), text.size());
    words.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return words;
}

/// Attributes are shown as text, which arbitrary bytes are not.
std::string to_hex(std::string_view bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : bytes) text.append({digits[byte / 16], digits[byte % 16]});
  return text;
}

std::string from_hex(std::string_view text) {
  std::string bytes;
  for (std::size_t i = 0; i + 2 <= text.size(); i += 2) {
    unsigned char byte = 0;
    std::from_chars(&text[i], &text[i] + 2, byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

class Writer {
 public:
  Writer(Attributes& attributes, std::string prefix) : attributes_(attributes), prefix_(std::move(prefix)) {}

  void put(const std::string& name, Attribute value) const { attributes_[prefix_ + name] = std::move(value); }

  template <class Item>
  void put_words(const std::string& name, const std::vector<Item>& items) const {
    std::vector<std::string_view> words;
    for (const Item& item : items) words.push_back(netrun::to_string(item));
    if (!items.empty()) put(name, fmt::format("{}", fmt::join(words, " ")));
  }

  void put_fields(const Fields& fields) const {
    for (const auto& entry : fields)
      std::visit([&](const auto& v) { put_field(entry.first, v); }, entry.second);
  }

 private:
  void put_field(const std::string& name, const Attribute& value) const { put(name, value); }
  void put_field(const std::string& name, const std::vector<double>& floats) const {
    put(name + std::string(floats_suffix), fmt::format("{}", fmt::join(floats, " ")));
  }

  Attributes& attributes_;
  std::string prefix_;
};

class Reader {
 public:
  Reader(const Attributes& attributes, std::string prefix)
      : attributes_(attributes), prefix_(std::move(prefix)) {}

  bool has(const std::string& name) const { return attributes_.contains(prefix_ + name); }

  template <class T>
  const T& get(const std::string& name) const {
    const T* value = has(name) ? std::get_if<T>(&attributes_.at(prefix_ + name)) : nullptr;
    if (value == nullptr) throw damaged(prefix_ + name);
    return *value;
  }

  template <class Item>
  std::vector<Item> get_words(const std::string& name, std::optional<Item> (*parse)(std::string_view)) const {
    std::vector<Item> items;
    for (const std::string& word : split_words(has(name) ? get<std::string>(name) : "")) {
      const std::optional<Item> item = parse(word);
      if (!item) throw damaged(prefix_ + name);
      items.push_back(*item);
    }
    return items;
  }

  Fields get_fields() const {
    Fields fields;
    for (const auto& [key, attribute] : attributes_) {
      if (!key.starts_with(prefix_) || key[prefix_.size()] == '@') continue;
      const std::string name = key.substr(prefix_.size());
      if (name.ends_with(floats_suffix)) {
        fields[name.substr(0, name.size() - floats_suffix.size())] = get_words<double>(name, parse_double);
      } else {
        std::visit([&](const auto& value) { fields[name] = value; }, attribute);
      }
    }
    return fields;
  }

 private:
  static std::optional<double> parse_double(std::string_view word) {
    double value = 0;
    const bool is_number = std::from_chars(word.data(), word.data() + word.size(), value).ec == std::errc{};
    return is_number ? std::optional(value) : std::nullopt;
  }

  const Attributes& attributes_;
  std::string prefix_;
};

std::string kernel_prefix(std::size_t number) { return fmt::format("@cuda{}.", number); }

void write_kernel(Attributes& attributes, const std::string& prefix, const InlineKernel& kernel) {
  const Writer writer(attributes, prefix);
  writer.put("text", kernel.text);
  writer.put("path", kernel.path);
  writer.put("line", Extent(kernel.line));
  writer.put("column", Extent(kernel.column));
  writer.put("grid", kernel.grid);
  writer.put("block", kernel.block);
  writer.put("shared", kernel.shared_bytes);
  writer.put("workspace", kernel.workspace_bytes);
  Writer(attributes, prefix + "value.").put_fields(kernel.values);
  for (const auto& [name, type] : kernel.types) writer.put_words("type." + name, std::vector{type});
}

InlineKernel read_kernel(const Attributes& attributes, const std::string& prefix) {
  const Reader reader(attributes, prefix);
  InlineKernel kernel{.text = reader.get<std::string>("text"),
                      .path = reader.get<std::string>("path"),
                      .line = static_cast<int>(reader.get<Extent>("line").offset()),
                      .column = static_cast<int>(reader.get<Extent>("column").offset()),
                      .grid = reader.get<Shape>("grid"),
                      .block = reader.get<Shape>("block"),
                      .shared_bytes = reader.get<Extent>("shared"),
                      .workspace_bytes = reader.get<Extent>("workspace"),
                      .values = Reader(attributes, prefix + "value.").get_fields()};
  const Reader types(attributes, prefix + "type.");
  for (const auto& [name, text] : types.get_fields()) {
    for (const Type type : types.get_words(name, parse_type)) kernel.types[name] = type;
  }
  return kernel;
}

}  // namespace

bool is_plugin(const Node& node) {
  return node.as<Call>() != nullptr && node.as<Call>()->layer.starts_with(layer_prefix);
}

bool is_opaque(const Node& node) {
  return is_plugin(node) && !Reader(node.as<Call>()->attributes, "@").get<bool>("body");
}

PluginCall plugin_of(const Node& node) {
  const Call& call = *node.as<Call>();
  const Reader reader(call.attributes, "@");
  PluginCall plugin{.id = {call.layer.substr(layer_prefix.size()), reader.get<std::string>("version"),
                           reader.get<std::string>("namespace")},
                    .ports = split_words(reader.get<std::string>("ports")),
                    .fields = Reader(call.attributes, "").get_fields(),
                    .types = reader.get_words("types", parse_type),
                    .formats = reader.get_words("formats", parse_format),
                    .has_body = reader.get<bool>("body"),
                    .port_types = reader.get_words("port_types", parse_type),
                    .port_formats = reader.get_words("port_formats", parse_format)};
  if (plugin.ports.size() != node.inputs.size() + node.outputs.size()) throw damaged("@ports");
  if (plugin.port_types.size() != plugin.ports.size()) throw damaged("@port_types");
  for (std::size_t i = 0; call.attributes.contains(kernel_prefix(i) + "text"); ++i)
    plugin.kernels.push_back(read_kernel(call.attributes, kernel_prefix(i)));
  if (reader.has("state")) plugin.state = from_hex(reader.get<std::string>("state"));
  for (const std::string& port : plugin.ports) plugin.is_broadcast.push_back(reader.has("broadcast." + port));
  return plugin;
}

void store_plugin(Node& node, const PluginCall& plugin) {
  Call& call = std::get<Call>(node.operation);
  call.layer = std::string(layer_prefix) + plugin.id.name;
  call.attributes.clear();
  Writer(call.attributes, "").put_fields(plugin.fields);
  const Writer writer(call.attributes, "@");
  writer.put("version", plugin.id.version);
  writer.put("namespace", plugin.id.name_space);
  writer.put("ports", fmt::format("{}", fmt::join(plugin.ports, " ")));
  writer.put("body", plugin.has_body);
  writer.put_words("types", plugin.types);
  writer.put_words("formats", plugin.formats);
  writer.put_words("port_types", plugin.port_types);
  writer.put_words("port_formats", plugin.port_formats);
  for (std::size_t i = 0; i < plugin.kernels.size(); ++i)
    write_kernel(call.attributes, kernel_prefix(i), plugin.kernels[i]);
  if (plugin.state) writer.put("state", to_hex(*plugin.state));
  for (std::size_t i = 0; i < plugin.is_broadcast.size(); ++i) {
    if (plugin.is_broadcast[i]) writer.put("broadcast." + plugin.ports[i], true);
  }
}

std::vector<Value> ports_of(const Graph& graph, const Node& node) {
  std::vector<Value> ports;
  for (const ValueId id : node.inputs) ports.push_back(graph.values[id]);
  for (const ValueId id : node.outputs) ports.push_back(graph.values[id]);
  return ports;
}

std::string to_string(const PluginId& id) {
  return fmt::format("plugin '{}{}{}' version {}", id.name_space, id.name_space.empty() ? "" : "::", id.name,
                     id.version);
}

}  // namespace netrun::ir
