#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/calibration.h"
#include "cli/results.h"
#include "cli/summary.h"
#include "cli/writing.h"

namespace netrun::cli {
namespace {

using Json = nlohmann::ordered_json;

void print(const Json& document) {
  // Paths need not be UTF-8.
  fmt::print("{}\n", document.dump(2, ' ', false, Json::error_handler_t::replace));
}

template <class Items, class Convert>
Json list_of(const Items& items, Convert convert) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

Json from_setting(const Setting& setting) { return {{"device", setting.device}, {"dims", setting.dims}}; }

Json from_dimension(const DimensionInfo& dimension) {
  return {
      {"name", dimension.name}, {"min", dimension.min}, {"max", dimension.max}, {"tune", dimension.tuned}};
}

Json from_extent(const std::string& extent) {
  const bool is_number = extent.find_first_not_of("0123456789") == std::string::npos;
  return is_number ? Json(std::stoll(extent)) : Json(extent);
}

Json from_port(const PortInfo& port) {
  return {{"name", port.name},
          {"type", to_string(port.type)},
          {"shape", list_of(port.shape, from_extent)},
          {"formats", list_of(port.formats, [](Format format) { return to_string(format); })}};
}

Json from_tensor(const TensorInfo& tensor) {
  return {{"name", tensor.name},
          {"type", to_string(tensor.type)},
          {"shape", tensor.shape},
          {"format", tensor.format},
          {"strides", tensor.strides},
          {"vectorized_dim", tensor.vectorized_dim},
          {"components_per_element", tensor.components_per_element},
          {"bytes", tensor.bytes},
          {"location", tensor.location},
          {"is_shape_tensor", tensor.is_shape_tensor},
          {"is_execution_tensor", tensor.is_execution_tensor},
          {"is_broadcast", tensor.is_broadcast},
          {"range", tensor.range ? Json(*tensor.range) : Json()}};
}

Json from_step(const StepInfo& step) {
  return {{"name", step.name},
          {"lines", step.lines},
          {"provider", step.provider},
          {"tactic", step.tactic},
          {"precision", to_string(step.precision)},
          {"workspace", step.workspace},
          {"metadata", step.metadata},
          {"inputs", list_of(step.inputs, from_tensor)},
          {"outputs", list_of(step.outputs, from_tensor)}};
}

Json from_value(const ValueInfo& value) {
  return {{"name", value.name},
          {"type", to_string(value.type)},
          {"shape", value.shape},
          {"range", value.range ? Json(*value.range) : Json()}};
}

Json from_layer(const LayerInfo& layer) {
  Json arguments = Json::object();
  for (const auto& [name, argument] : layer.arguments)
    arguments[name] = std::visit([](const auto& value) { return Json(value); }, argument);
  return {{"name", layer.name},
          {"kind", layer.kind},
          {"line", layer.source.line},
          {"metadata", layer.metadata},
          {"arguments", arguments},
          {"inputs", list_of(layer.inputs, from_value)},
          {"outputs", list_of(layer.outputs, from_value)}};
}

Json from_step_time(const StepTime& time) {
  Json step = from_step(time.step);
  step.update({{"us", time.us}, {"floor_us", time.floor_us}, {"bound", time.bound}});
  return step;
}

Json from_line_time(const LineTime& time) {
  return {{"file", time.source.file},
          {"line", time.source.line},
          {"self_us", time.self_us},
          {"total_us", time.total_us}};
}

Json from_comparison(const Comparison& comparison) {
  Json entry{{"name", comparison.name},
             {"error", comparison.error},
             {"limit", comparison.limit},
             {"passed", comparison.passed}};
  if (!comparison.tactic.empty()) entry["tactic"] = comparison.tactic;
  return entry;
}

Json elements_of(const Tensor& tensor) {
  if (tensor.type() == Type::boolean) return list_of(tensor.elements<bool>(), std::identity());
  if (tensor.type() == Type::u64) return list_of(tensor.elements<std::uint64_t>(), std::identity());
  if (is_float(tensor.type())) return list_of(tensor.to(Type::f64).elements<double>(), std::identity());
  return list_of(tensor.to(Type::i64).elements<std::int64_t>(), std::identity());
}

Json from_output(const PortInfo& port, const Tensor& tensor) {
  const Statistics statistics = statistics_of(tensor);
  Json output{{"name", port.name},
              {"type", to_string(tensor.type())},
              {"shape", tensor.shape()},
              {"min", statistics.min},
              {"max", statistics.max},
              {"mean", statistics.mean},
              {"std", statistics.deviation},
              {"nans", statistics.nans},
              {"infinities", statistics.infinities}};
  if (is_small(tensor)) output["values"] = elements_of(tensor);
  if (port.labels.empty()) return output;
  const auto from_score = [&](const Score& score) {
    return Json{{"index", score.index}, {"label", port.labels.at(score.index)}, {"value", score.value}};
  };
  output["best"] = list_of(best_five(tensor), [&](const auto& row) { return list_of(row, from_score); });
  return output;
}

}  // namespace

void print_json(const Signature& signature) {
  print({{"dimensions", list_of(signature.dimensions, from_dimension)},
         {"inputs", list_of(signature.inputs, from_port)},
         {"outputs", list_of(signature.outputs, from_port)}});
}

void print_json(const RunResult& result) {
  Json document = from_setting(result.setting);
  document["outputs"] = list_of(
      result.ports, [&](const PortInfo& port) { return from_output(port, result.outputs.at(port.name)); });
  print(document);
}

void print_json(const BuildResult& result) {
  print({{"device", result.device},
         {"engine", result.path},
         {"shapes", result.shapes},
         {"build_s", result.seconds}});
}

void print_json(const BenchResult& result) {
  Json document = from_setting(result.setting);
  document.update({{"median_ms", result.benchmark.median_ms},
                   {"p99_ms", result.benchmark.p99_ms},
                   {"runs", result.benchmark.runs},
                   {"items_per_s", result.items_per_second()},
                   {"build_s", result.build_seconds}});
  if (result.profile) {
    document["steps"] = list_of(result.profile->steps, from_step_time);
    document["lines"] = list_of(result.profile->lines, from_line_time);
  }
  print(document);
}

void print_json(const VerifyResult& result) {
  const Verification& verification = result.verification;
  Json document = from_setting(result.setting);
  document.update({{"passed", verification.passed()},
                   {"steps", list_of(verification.steps, from_comparison)},
                   {"outputs", list_of(verification.outputs, from_comparison)},
                   {"expected", list_of(verification.expected, from_comparison)},
                   {"skipped", verification.skipped}});
  print(document);
}

void print_json(const InspectResult& result) {
  const Inspection& inspection = result.inspection;
  Json document = from_setting(result.setting);
  document["tensors"] = list_of(inspection.inputs, from_tensor);
  for (const TensorInfo& output : inspection.outputs) document["tensors"].push_back(from_tensor(output));
  document.update({{"steps", list_of(inspection.steps, from_step)},
                   {"layers", list_of(result.layers, from_layer)},
                   {"arena_bytes", inspection.arena_bytes},
                   {"weight_bytes", inspection.weight_bytes}});
  print(document);
}

void print_json(const CalibrateResult& result) {
  const Calibration& calibration = result.calibration;
  const auto from_layer = [](const KeptLayer& layer) {
    return Json{{"name", layer.name},
                {"file", layer.source.file},
                {"line", layer.source.line},
                {"error_share", layer.error_share},
                {"work_share", layer.work_share}};
  };
  Json document{{"device", result.device},
                {"file", result.path},
                {"type", to_string(calibration.type)},
                {"observed", calibration.observed},
                {"held_out", calibration.held_out},
                {"layers", calibration.layers},
                {"kept", list_of(calibration.kept, from_layer)}};
  if (const std::optional<Accuracy>& accuracy = calibration.accuracy) {
    document.update({{"output", accuracy->output},
                     {"cosine", accuracy->cosine},
                     {"cosine_with_none_kept", accuracy->cosine_with_none_kept}});
  }
  print(document);
}

void print_json(const std::vector<WeightInfo>& weights) {
  const auto from_weight = [](const WeightInfo& weight) {
    return Json{{"name", weight.name},
                {"type", to_string(weight.type)},
                {"shape", weight.shape},
                {"bytes", weight.bytes}};
  };
  print({{"tensors", list_of(weights, from_weight)}});
}

}  // namespace netrun::cli
