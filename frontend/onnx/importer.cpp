#include "frontend/onnx/importer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "frontend/onnx/converter.h"
#include "frontend/onnx/names.h"
#include "frontend/onnx/ranges.h"
#include "frontend/onnx/script.h"

namespace netrun::onnx {
namespace {

namespace fs = std::filesystem;
using Ranges = std::map<std::string, DimRange>;

/// An input that decides axes or shapes has no more elements than this.
constexpr std::int64_t max_fixed_size = 64;

class Importer {
 public:
  Importer(const Model& model, const fs::path& path, const fs::path& script, const OnnxOptions& options)
      : path_(path), options_(options), model_(model) {
    script_.model_file = path.filename().string();
    script_.weights_file = weights_path(script).filename().string();
    script_.keeps_names = options.keep_names;
    if (!options.layers.empty())
      script_.layers_file = fs::proximate(options.layers, fs::absolute(script).parent_path()).string();
    builder_.read_input = [this](const Value& input) { return fix_input(input); };
  }

  /// Gives the narrower ranges that the model turns out to have, if it is worth starting again with them.
  std::optional<Ranges> convert() {
    name_ports();
    Frame frame{.opsets = &model_.opsets};
    for (std::size_t i = 0; i < script_.inputs.size(); ++i)
      frame.values[model_.graph.inputs[i].name] = declare_input(model_.graph.inputs[i], script_.inputs[i]);
    check_ranges();
    import_layers();
    script_.weights_name = claim_name("w", script_.names);

    Suppliers suppliers(builder_, script_);
    Converter converter(model_, builder_, problems_, suppliers);
    results_ = converter.convert(model_.graph, std::move(frame));
    const std::optional<Ranges> stretched = with_stretching_fixed();
    return stretched ? stretched : narrow_ranges();
  }

  Imported write() {
    declare_outputs(results_);
    tune_for_valid_sizes();
    if (!script_.keeps_names) raise_patterns(script_);
    widen_epsilons(script_);
    Tensors weights = place_weights(script_);
    if (weights.empty()) script_.weights_file.clear();
    return {write_script(script_), std::move(weights)};
  }

 private:
  void name_ports() {
    std::set<std::string> labels;
    const auto name = [&](const Port& port, const std::string& fallback) {
      std::string label = port.name.empty() ? fallback : printable(port.name);
      // ONNX lets an input be an output too.
      while (!labels.insert(label).second) label += "_out";
      const std::string stem = identifier(label);
      return Script::Port{label, claim_name(stem.empty() ? fallback : stem, script_.names)};
    };
    for (const Port& port : model_.graph.inputs) script_.inputs.push_back(name(port, "x"));
    for (const Port& port : model_.graph.outputs) script_.outputs.push_back(name(port, "y"));
    if (script_.outputs.empty()) throw failure("the model has no output");
  }

  std::optional<Tensor> read_input(const std::string& name) const {
    return options_.read_input ? options_.read_input(name) : std::nullopt;
  }

  Value declare_input(const Port& port, Script::Port& declared) {
    if (!port.type) {
      problems_.add(fmt::format("the input '{}' has the type {}, which is not supported", declared.name,
                                port.type_name.empty() ? "UNDEFINED" : port.type_name));
      return {};
    }
    const bool is_open =
        !port.shape || std::ranges::any_of(*port.shape, [](const Axis& axis) { return !axis.size; });
    const std::optional<Tensor> sample = is_open ? read_input(declared.name) : std::nullopt;
    if (!port.shape && !sample) {
      problems_.add(
          fmt::format("the model gives the input '{}' no rank; give it with --input", declared.name));
      return {};
    }
    const std::vector<Axis> axes = port.shape ? *port.shape : std::vector<Axis>(sample->shape().size());
    Shape shape;
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const bool is_sampled = sample && sample->shape().size() == axes.size();
      shape.push_back(axes[i].size
                          ? Extent(*axes[i].size)
                          : dimension(axes[i].name, fmt::format("{}_{}", declared.variable, i),
                                      is_sampled ? std::optional(sample->shape()[i]) : std::nullopt));
    }
    declared.type = *port.type;
    declared.value = builder_.input(declared.type, std::move(shape));
    declared.value->name = declared.name;
    return declared.value;
  }

  /// Axes that share a name in the model share a dimension.
  Extent dimension(const std::string& label, const std::string& fallback, std::optional<std::int64_t> size) {
    const std::string stem = identifier(label);
    if (!stem.empty() && dimensions_.contains(label)) return dimensions_.at(label);
    const std::string name = claim_name(stem.empty() ? fallback : stem, script_.names);
    if (!size && options_.sizes.contains(name)) size = options_.sizes.at(name);
    const DimRange given = options_.ranges.contains(name)
                               ? options_.ranges.at(name)
                               : DimRange{.min = std::min<std::int64_t>(size.value_or(1), 1)};
    const ir::Interval range{given.min, given.max.value_or(std::max(size.value_or(1), open_limit))};
    if (range.min < 0 || range.min > range.max)
      throw failure(fmt::format("the range of '{}' is empty", name));
    check_size(name, range, size);
    script_.dimensions.push_back({name, range, size});
    const Extent extent = builder_.dimension(name, range);
    // Only a constant 1 broadcasts.
    return dimensions_[label] = range.min == 1 && range.max == 1 ? 1 : extent;
  }

  ir::Symbol symbol_of(const std::string& name) {
    return *builder_.session().get(name).as<Extent>()->symbols().begin();
  }

  void check_ranges() const {
    std::vector<std::string> names;
    for (const Script::Dimension& dimension : script_.dimensions) names.push_back(dimension.name);
    const auto check = [&](const std::string& name) {
      if (std::ranges::count(names, name) > 0) return;
      throw failure(fmt::format("the model has no open dimension '{}'; it has {}", name,
                                names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", "))));
    };
    for (const auto& [name, range] : options_.ranges) check(name);
    for (const auto& [name, size] : options_.sizes) check(name);
  }

  std::span<const ir::Check> checks() { return builder_.session().recorder().graph().checks; }

  ir::Substitution given_sizes() {
    ir::Substitution sizes;
    for (const auto& [name, range, size] : script_.dimensions) {
      if (size) sizes.emplace(symbol_of(name), *size);
    }
    return sizes;
  }

  /// A build starts from the least sizes unless it is given others, and the model may not take those.
  void tune_for_valid_sizes() {
    std::vector<ir::Symbol> symbols;
    for (const Script::Dimension& dimension : script_.dimensions)
      symbols.push_back(symbol_of(dimension.name));
    const ir::Substitution sizes = least_valid_sizes(given_sizes(), symbols, checks());
    for (auto& [name, range, size] : script_.dimensions) {
      if (const auto found = sizes.find(symbol_of(name)); found != sizes.end())
        size = std::clamp(found->second.value(), range.min, range.max);
    }
  }

  /// Fixes at 1 the dimensions that the model stretches at the given sizes, if there are any.
  std::optional<Ranges> with_stretching_fixed() {
    Ranges ranges = options_.ranges;
    bool is_changed = false;
    for (const ir::Symbol& symbol : unmatched_ones(given_sizes(), checks())) {
      if (options_.has_limit(symbol.name())) continue;
      ranges[symbol.name()] = {1, 1};
      is_changed = true;
    }
    return is_changed ? std::optional(ranges) : std::nullopt;
  }

  /// A table of 512 positions, or a window of 400 samples, says what the model's open dimensions can be.
  /// A higher minimum is what shows extents to be positive, which shape arithmetic often asks.
  std::optional<Ranges> narrow_ranges() {
    Ranges ranges = options_.ranges;
    bool is_raised = false;
    for (auto& [name, range, size] : script_.dimensions) {
      if (options_.has_limit(name)) continue;
      const ir::Interval narrow = narrowed_range(symbol_of(name), checks());
      is_raised |= narrow.min > range.min;
      range = narrow;
      ranges[name] = {range.min, range.max};
      check_size(name, range, size);
    }
    return is_raised ? std::optional(ranges) : std::nullopt;
  }

  void check_size(const std::string& name, ir::Interval range, std::optional<std::int64_t> size) const {
    if (size && (*size < range.min || *size > range.max))
      throw failure(fmt::format("{} = {} lies outside its range {}..{}", name, *size, range.min, range.max));
  }

  void import_layers() {
    if (options_.layers.empty()) return;
    script_.layers_name = claim_name("custom", script_.names);
    builder_.session().execute(
        fmt::format("import {} as {}", onnx::quoted(options_.layers.string()).text, script_.layers_name));
  }

  /// The elements that the user gave for an input, which the script then insists on.
  std::optional<Tensor> fix_input(const Value& input) {
    if (fixed_.contains(input)) return fixed_.at(input);
    const bool is_port = std::ranges::count(script_.inputs, input, &Script::Port::value) > 0;
    if (!is_port || ir::volume(input.shape()).value() > max_fixed_size) return std::nullopt;
    const std::optional<Tensor> given = read_input(input->name);
    if (!given || ir::to_shape(given->shape()) != input.shape()) return std::nullopt;
    const Tensor tensor = given->to(input.type());
    const Value expected = builder_.constant(tensor, input->name);
    builder_.require_at_top(
        call("all", {binary("==", input, expected)}),
        fmt::format("'{}' decides axes or shapes, so it must be as it was for the import", input->name));
    return fixed_[input] = tensor;
  }

  void declare_outputs(const std::vector<Value>& values) {
    bool is_complete = std::ranges::count(script_.inputs, Value(), &Script::Port::value) == 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Port& port = model_.graph.outputs[i];
      Script::Port& declared = script_.outputs[i];
      const bool is_sequence = values[i] && values[i]->kind == Definition::Kind::sequence;
      const bool has_type = !is_sequence && (port.type || port.type_name.empty());
      if (!has_type) {
        problems_.add(fmt::format("the output '{}' has the type {}, which is not supported", declared.name,
                                  is_sequence ? "sequence" : port.type_name));
      }
      is_complete &= has_type && values[i];
      declared.value = values[i];
      if (is_complete) declared.type = port.type.value_or(values[i].type());
    }
    // A node that no output needs may be anything.
    if (!is_complete) throw problems_.error(path_.string());
  }

  Error failure(std::string message) const {
    return Error(Diagnostic{.message = std::move(message), .file = path_.string()});
  }

  fs::path path_;
  const OnnxOptions& options_;
  const Model& model_;
  Script script_;
  Builder builder_{script_};
  Problems problems_;
  std::vector<Value> results_;
  std::map<std::string, Extent> dimensions_;
  std::map<Value, Tensor> fixed_;
};

Imported import_model(const fs::path& path, const fs::path& script, OnnxOptions options,
                      const io::Confinement& confinement) {
  const Model model = read_model(path, confinement);
  std::optional<Importer> importer(std::in_place, model, path, script, options);
  // Each round gives limits to dimensions that had none, so this ends.
  while (auto ranges = importer->convert()) {
    options.ranges = std::move(*ranges);
    importer.emplace(model, path, script, options);
  }
  return importer->write();
}

}  // namespace
}  // namespace netrun::onnx

void netrun_import_onnx(const std::filesystem::path& model, const std::filesystem::path& script,
                        const netrun::OnnxOptions& options, const netrun::io::Confinement& confinement,
                        netrun::onnx::Imported& result) {
  result = netrun::onnx::import_model(model, script, options, confinement);
}
