#include "api/ranges.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "backend/files/ranges_file.h"
#include "ir/analysis.h"
#include "ir/passes/quantize.h"
#include "ir/quantization.h"

namespace netrun::api {
namespace {

using backend::RangesFile;

/// The name of the stored tensor that a constant is made from, without `.weight`.
std::string weight_name(const ir::Graph& graph, const ir::Uses& uses, ir::ValueId value) {
  while (!graph.nodes[uses.producer(value)].inputs.empty())
    value = graph.nodes[uses.producer(value)].inputs[0];
  std::string name = graph.values[value].name;
  constexpr std::string_view role = "weight";
  if (name.size() > role.size() + 1 && name.ends_with(role)) name.resize(name.size() - role.size() - 1);
  return name;
}

/// The letters and digits alone, which an ONNX name keeps when it becomes a script's.
std::string without_punctuation(std::string name) {
  std::erase_if(name, [](unsigned char letter) { return letter < 0x80 && std::isalnum(letter) == 0; });
  return name;
}

/// Such a value bears the name of its source, whose range it takes.
bool is_conversion(const ir::Graph& graph, const ir::Uses& uses, ir::ValueId id) {
  if (uses.producer(id) < 0) return false;
  const ir::Node& node = graph.nodes[uses.producer(id)];
  const auto* formula = node.as<ir::Formula>();
  return formula != nullptr &&
         ir::reads_in_place(ir::skip_float_conversions(formula->body), formula->indices) &&
         graph.values[node.inputs[0]].name == graph.values[id].name;
}

/// Finds a float tensor by a port's name, a layer's, or one that no other tensor has.
class TensorFinder {
 public:
  TensorFinder(const ir::Graph& graph, const std::map<int, std::string>& layers) {
    const std::vector<bool> constant = ir::constant_values(graph);
    const ir::Uses uses(graph);
    for (ir::ValueId id = 0; id < std::ssize(graph.values); ++id) {
      const ir::Value& value = graph.values[id];
      if (constant[id] || !is_float(value.type) || value.name.empty() || is_conversion(graph, uses, id))
        continue;
      exact_[value.name].insert(id);
      loose_[without_punctuation(value.name)].insert(id);
    }
    for (const auto& [position, layer] : layers)
      exact_[input_name(layer)] = {graph.nodes[position].inputs[0]};
    for (const auto* ports : {&graph.outputs, &graph.inputs}) {
      for (const ir::Port& port : *ports) {
        if (is_float(graph.values[port.value].type)) exact_[port.name] = {port.value};
      }
    }
  }

  std::set<ir::ValueId> find(const std::string& name, bool loosely) const {
    if (const auto found = exact_.find(name); found != exact_.end()) return found->second;
    const auto found = loose_.find(without_punctuation(name));
    return loosely && found != loose_.end() ? found->second : std::set<ir::ValueId>{};
  }

 private:
  std::map<std::string, std::set<ir::ValueId>> exact_;
  std::map<std::string, std::set<ir::ValueId>> loose_;
};

/// What the script states with `@range` stays.
void apply_ranges(const RangesFile& file, const std::map<int, std::string>& layers, ir::Graph& graph) {
  const TensorFinder finder(graph, layers);
  std::map<ir::ValueId, ir::Range> given;
  for (const auto& [name, range, location] : file.tensors) {
    const std::set<ir::ValueId> found = finder.find(name, file.is_from_tensorrt);
    if (found.size() != 1 && file.is_from_tensorrt) continue;
    if (found.size() != 1) {
      Diagnostic problem = ir::diagnose(location, fmt::format("the network has {} float tensor named '{}'",
                                                              found.empty() ? "no" : "more than one", name));
      problem.notes.emplace_back("a layer's input is 'LAYER.input', and '@name' names any tensor");
      throw Error(problem);
    }
    if (given.try_emplace(*found.begin(), range).first->second != range)
      throw Error(ir::diagnose(location, fmt::format("'{}' has a different range under another name", name)));
  }
  for (const auto& [id, range] : given) graph.values[id].range = graph.values[id].range.value_or(range);
}

void keep_layers(const RangesFile& file, const std::map<int, std::string>& layers, ir::Graph& graph) {
  for (const RangesFile::Layer& kept : file.kept) {
    const auto layer =
        std::ranges::find_if(layers, [&](const auto& entry) { return entry.second == kept.name; });
    if (layer == layers.end())
      throw Error(ir::diagnose(kept.location, fmt::format("the network has no layer named '{}'", kept.name)));
    ir::Node& node = graph.nodes[layer->first];
    if (const auto permit = ir::permit_of(node); permit && permit->is_required)
      throw Error(
          ir::diagnose(kept.location, fmt::format("'@precision' requires 8 bits of '{}'", kept.name)));
    ir::set_permit(std::get<ir::Call>(node.operation), std::nullopt);
  }
}

}  // namespace

std::map<int, std::string> name_layers(const ir::Graph& graph) {
  const ir::Uses uses(graph);
  const std::vector<bool> constant = ir::constant_values(graph);
  std::map<int, std::string> layers;
  std::set<std::string> taken;
  for (int position = 0; position < std::ssize(graph.nodes); ++position) {
    const ir::Node& node = graph.nodes[position];
    const auto* call = node.as<ir::Call>();
    const bool has_weights = ir::is_product(node) && constant[node.inputs[1]];
    if (!has_weights && (call == nullptr || call->layer != "avg_pool")) continue;
    std::string stem = has_weights ? weight_name(graph, uses, node.inputs[1]) : "";
    if (stem.empty()) stem = call->layer;
    std::string name = stem;
    for (int count = 2; !taken.insert(name).second; ++count) name = fmt::format("{}#{}", stem, count);
    layers.emplace(position, std::move(name));
  }
  return layers;
}

std::string input_name(const std::string& layer) { return layer + ".input"; }

frontend::Compiled compile_with_ranges(
    const ScriptOptions& options, const std::function<frontend::Compiled(const ScriptOptions&)>& compile) {
  if (options.ranges.empty()) return compile(options);
  const RangesFile file = backend::read_ranges_file(options.ranges);
  ScriptOptions stated = options;
  if (!stated.precision) stated.precision = file.precision;
  // A cache goes by the names of an ONNX model's tensors.
  if (file.is_from_tensorrt) stated.onnx.keep_names = true;
  frontend::Compiled compiled = compile(stated);
  const std::map<int, std::string> layers = name_layers(compiled.graph);
  apply_ranges(file, layers, compiled.graph);
  keep_layers(file, layers, compiled.graph);
  const bool is_eight_bit = stated.precision == "int8" || stated.precision == "fp8";
  if (is_eight_bit && file.precision && file.precision != stated.precision) {
    compiled.warnings.push_back(
        {.severity = Diagnostic::Severity::warning,
         .message = fmt::format("'{}' was calibrated for {}, so its accuracy in {} is unknown",
                                options.ranges.string(), *file.precision, *stated.precision)});
  }
  return compiled;
}

void require_ranges(const ir::Graph& graph) {
  std::vector<int> lacking = ir::quantizable_products(graph);
  // As in TensorRT, what an explicitly quantized network leaves in floats is meant to stay so.
  if (!lacking.empty() && ir::has_dequantized_product(graph))
    std::erase_if(lacking,
                  [&](int position) { return !ir::permit_of(graph.nodes[position]).value().is_required; });
  if (lacking.empty()) return;
  const ir::Graph ranged = ir::propagate_ranges(graph);
  std::set<ir::ValueId> seen;
  std::erase_if(lacking, [&](int position) {
    const ir::ValueId input = graph.nodes[position].inputs[0];
    return ranged.values[input].range || !seen.insert(input).second;
  });
  if (lacking.empty()) return;

  constexpr std::size_t most_named = 5;
  const std::map<int, std::string> layers = name_layers(graph);
  std::vector<std::string> names;
  for (std::size_t i = 0; i < std::min(lacking.size(), most_named); ++i)
    names.push_back(fmt::format("'{}'", input_name(layers.at(lacking[i]))));
  if (lacking.size() > most_named) names.push_back(fmt::format("and {} more", lacking.size() - most_named));
  const ir::Node& first = graph.nodes[lacking.front()];
  Diagnostic problem =
      ir::diagnose(ir::place_of(first), fmt::format("8 bits need a range for {}", fmt::join(names, ", ")));
  problem.notes.insert(
      problem.notes.begin(),
      "find ranges with 'netrun calibrate' and pass them with --ranges, or state them with '@range'");
  throw Error(problem);
}

}  // namespace netrun::api
