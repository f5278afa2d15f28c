#include "backend/cuda/plugin/source.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <climits>
#include <cmath>

#include "backend/cuda/codegen/scalars.h"
#include "ir/plugin/ports.h"

namespace netrun::backend::cuda {
namespace {

constexpr std::int64_t most_threads = 1024;

/// A literal that means the same whatever the text holds.
std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const unsigned char c : text) {
    const bool is_plain = c >= ' ' && c != '"' && c != '\\';
    literal += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("\\{:03o}", c);
  }
  return literal + '"';
}

/// The script's own text, with its line and column.
std::string placed(const ir::InlineKernel& kernel) {
  std::string path = kernel.path;
  std::ranges::replace_if(path, [](unsigned char c) { return c < ' ' || c == '"' || c == '\\'; }, '?');
  return fmt::format("#line {} \"{}\"\n{:{}}{}\n", kernel.line, path, "", kernel.column - 1, kernel.text);
}

class SourceWriter {
 public:
  explicit SourceWriter(const PluginStep& step) : step_(step) {}

  InlineSource write(const ir::InlineKernel& kernel) && {
    std::string locals = declarations(kernel, false);
    for (std::size_t port = 0; port < step_.ports.size(); ++port) locals += accessor(port);
    const bool is_taken = kernel.values.contains("workspace") || kernel.types.contains("workspace") ||
                          std::ranges::count(step_.call.ports, "workspace") > 0;
    if (!is_taken) locals += "  void* const workspace = netrun_workspace;\n";
    const std::int64_t threads = std::clamp<std::int64_t>(volume(kernel.block).bounds().max, 1, most_threads);
    // The namespace lets the script's names hide CUDA's, and the inner block lets the text hide the script's.
    std::string text = fmt::format(
        "#include \"kernels/plugin.cuh\"\nnamespace script {{\n{}"
        "extern \"C\" __global__ void __launch_bounds__({}) kernel({}) {{\n"
        "  ::allow_next_step();\n  ::wait_for_previous_step();\n{}  {{\n{}  }}}}}}\n",
        definitions(), threads, fmt::join(parameters(), ", "), locals, placed(kernel));
    return {std::move(text), std::move(extents_)};
  }

 private:
  /// The blocks that are not launched, after the constants that they use.
  std::string definitions() {
    ir::InlineKernel used;
    std::string texts;
    for (const ir::InlineKernel& kernel : step_.call.kernels) {
      if (kernel.is_launched()) continue;
      used.values.insert(kernel.values.begin(), kernel.values.end());
      used.types.insert(kernel.types.begin(), kernel.types.end());
      texts += placed(kernel);
    }
    return declarations(used, true) + texts;
  }

  std::vector<std::string> parameters() const {
    std::vector<std::string> list;
    for (std::size_t port = 0; port < step_.ports.size(); ++port)
      list.push_back(fmt::format("void* netrun_port{}", port));
    list.insert(list.end(), {"void* netrun_workspace", "int* netrun_flag", "int netrun_code"});
    for (std::size_t i = 0; i < extents_.size(); ++i)
      list.push_back(fmt::format("long long netrun_extent{}", i));
    return list;
  }

  std::string extent_text(const ir::Extent& extent) {
    if (const auto constant = extent.constant()) return integer_text(*constant);
    if (std::ranges::count(extents_, extent) == 0) extents_.push_back(extent);
    return fmt::format("netrun_extent{}", std::ranges::find(extents_, extent) - extents_.begin());
  }

  std::string list_text(const ir::Shape& extents, std::string_view type) {
    std::vector<std::string> items;
    for (const ir::Extent& extent : extents)
      items.push_back(fmt::format("{}({})", type, extent_text(extent)));
    return fmt::format("{{{}}}", fmt::join(items, ", "));
  }

  std::string accessor(std::size_t port) {
    const ir::Value& value = step_.ports[port];
    const ir::Layout layout = ir::plugin_layout(step_.call.port_formats[port], value);
    ir::Shape strides = ir::vector_strides(layout, value.shape);
    for (ir::Extent& stride : strides) stride = stride * layout.lanes;
    const std::string type =
        fmt::format("{}{}", port < step_.node.inputs.size() ? "const " : "", type_text(value.type));
    const std::string shape = list_text(value.shape, "::i64");
    return fmt::format(
        "  const ::TensorAccessor<{0}, {1}, {2}, {3}> {4}{{static_cast<{0}*>(netrun_port{5}), "
        "{{netrun_flag, netrun_code}}, {6}, {7}}};\n",
        type, value.shape.size(), layout.vector_axis, layout.lanes, step_.call.ports[port], port, shape,
        list_text(strides, "::i64"));
  }

  static std::string type_text(Type type) {
    return type == Type::boolean ? "bool" : fmt::format("::{}", to_string(type));
  }

  std::string declarations(const ir::InlineKernel& kernel, bool only_constants) {
    std::string text;
    for (const auto& [name, type] : kernel.types)
      text += fmt::format("  using {} = {};\n", name, type_text(type));
    for (const auto& [name, field] : kernel.values) {
      const bool varies = !ir::largest_dimensions({.fields = {{name, field}}}, {}).empty();
      if (!varies || !only_constants) text += declaration(name, field);
    }
    return text;
  }

  std::string declaration(const std::string& name, const ir::Field& field) {
    if (const auto* truth = std::get_if<bool>(&field))
      return fmt::format("  constexpr bool {} = {};\n", name, *truth);
    if (const auto* text = std::get_if<std::string>(&field))
      return fmt::format("  constexpr const char* {} = {};\n", name, string_literal(*text));
    if (const auto* extent = std::get_if<ir::Extent>(&field)) return integers(name, {*extent});
    if (const auto* number = std::get_if<double>(&field)) return floats(name, {*number});
    if (const auto* shape = std::get_if<ir::Shape>(&field))
      return shape->empty() ? "" : integers(name + "[]", *shape);
    return floats(name + "[]", std::get<std::vector<double>>(field));
  }

  std::string integers(const std::string& name, const ir::Shape& extents) {
    const auto fits_int = [](const ir::Extent& extent) {
      return extent.bounds().min >= INT_MIN && extent.bounds().max <= INT_MAX;
    };
    const char* type = std::ranges::all_of(extents, fits_int) ? "int" : "::i64";
    return fmt::format("  {} {} {}{};\n",
                       std::ranges::any_of(extents, &ir::Extent::uses_dimensions) ? "const" : "constexpr",
                       type, name, list_text(extents, type));
  }

  std::string floats(const std::string& name, const std::vector<double>& numbers) const {
    const Type type =
        std::ranges::count(step_.ports, Type::f64, &ir::Value::type) > 0 ? Type::f64 : Type::f32;
    std::vector<std::string> items;
    bool are_finite = true;
    for (const double number : numbers) {
      items.push_back(literal_text(number, type));
      are_finite &= std::isfinite(type == Type::f32 ? static_cast<float>(number) : number);
    }
    return fmt::format("  {} {} {}{{{}}};\n", are_finite ? "constexpr" : "const", type_text(type), name,
                       fmt::join(items, ", "));
  }

  const PluginStep& step_;
  ir::Shape extents_;
};

}  // namespace

InlineSource write_inline_source(const PluginStep& step, const ir::InlineKernel& kernel) {
  return SourceWriter(step).write(kernel);
}

}  // namespace netrun::backend::cuda
