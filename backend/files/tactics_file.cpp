#include "backend/files/tactics_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "backend/files/release.h"
#include "backend/files/yaml_file.h"

namespace netrun::backend {
namespace {

constexpr int tactics_version = 1;

class Parser {
 public:
  explicit Parser(const ir::Source& source) : file_(source, "this is not valid YAML") {}

  std::vector<PlanRecord> parse(const std::string& target) const {
    const YAML::Node& root = file_.root();
    if (!root.IsMap()) file_.fail(root, "this is not a tactics file: it has no 'version'");
    if (const int version = get<int>(root, "version", "a number"); version != tactics_version) {
      file_.fail(root["version"], fmt::format("this netrun reads tactics files of version {}, not {}",
                                              tactics_version, version));
    }
    check_keys(root, {"version", "release", "target", "plans"});
    if (const auto found = get<std::string>(root, "target", "text"); found != target) {
      file_.fail(root["target"],
                 fmt::format("these tactics are for '{}', but the device is '{}'", found, target));
    }
    std::vector<PlanRecord> plans;
    for (const YAML::Node& plan : list(root, "plans")) plans.push_back(parse_plan(plan));
    const std::string writer(root["release"] ? get<std::string>(root, "release", "text") : release());
    for (PlanRecord& plan : plans) plan.other_release = writer == release() ? "" : writer;
    return plans;
  }

 private:
  void check_keys(const YAML::Node& map, const std::vector<std::string_view>& keys) const {
    const std::string all = fmt::to_string(fmt::join(keys, ", "));
    if (!map.IsMap()) file_.fail(map, "expected a mapping with the keys " + all);
    std::set<std::string> seen;
    for (const auto& entry : map) {
      const std::string& key = entry.first.Scalar();
      if (std::ranges::count(keys, key) == 0)
        file_.fail(entry.first, fmt::format("unknown key '{}'; expected one of {}", key, all));
      if (!seen.insert(key).second) file_.fail(entry.first, fmt::format("'{}' is given twice", key));
    }
  }

  YAML::Node field(const YAML::Node& map, const char* key) const {
    if (!map[key]) file_.fail(map, fmt::format("'{}' is missing", key));
    return map[key];
  }

  template <class T>
  T get(const YAML::Node& map, const char* key, std::string_view kind) const {
    const YAML::Node value = field(map, key);
    try {
      return value.as<T>();
    } catch (const YAML::Exception&) {
      file_.fail(value, fmt::format("'{}' must be {}", key, kind));
    }
  }

  YAML::Node list(const YAML::Node& map, const char* key) const {
    const YAML::Node value = field(map, key);
    if (!value.IsSequence()) file_.fail(value, fmt::format("'{}' must be a list", key));
    return value;
  }

  PlanRecord parse_plan(const YAML::Node& node) const {
    check_keys(node, {"dims", "general", "steps"});
    PlanRecord plan{.dims = get<ir::Dims>(node, "dims", "a mapping from names to integers"),
                    .is_general = node["general"] && get<bool>(node, "general", "true or false"),
                    .location = file_.locate(node)};
    for (const YAML::Node& step : list(node, "steps")) plan.steps.push_back(parse_step(step));
    for (StepRecord& step : plan.steps) {
      // Strides belong to one shape.
      if (plan.is_general) step.inputs = step.outputs = std::nullopt;
    }
    return plan;
  }

  StepRecord parse_step(const YAML::Node& node) const {
    check_keys(node, {"name", "lines", "provider", "tactic", "estimated_us", "measured_us", "workspace",
                      "inputs", "outputs"});
    return {.name = get<std::string>(node, "name", "text"),
            .provider = get<std::string>(node, "provider", "text"),
            .tactic = get<std::string>(node, "tactic", "text"),
            .inputs = parse_tensors(node, "inputs"),
            .outputs = parse_tensors(node, "outputs"),
            .location = file_.locate(node)};
  }

  std::optional<std::vector<TensorRecord>> parse_tensors(const YAML::Node& step, const char* key) const {
    if (!step[key]) return std::nullopt;
    std::vector<TensorRecord> tensors;
    for (const YAML::Node& node : list(step, key)) {
      check_keys(node, {"type", "strides", "vectorized_dim", "components_per_element"});
      tensors.push_back({get<std::string>(node, "type", "text"),
                         get<std::vector<std::int64_t>>(node, "strides", "a list of integers"),
                         get<int>(node, "vectorized_dim", "an integer"),
                         get<int>(node, "components_per_element", "an integer")});
    }
    return tensors;
  }

  YamlFile file_;
};

void emit_tensors(YAML::Emitter& out, const char* key, const ir::Graph& region,
                  const std::vector<ir::Port>& ports) {
  out << key << YAML::BeginSeq;
  for (const ir::Port& port : ports) {
    const TensorRecord tensor = record_of(region.values[port.value]);
    out << YAML::Flow << YAML::BeginMap << "type" << tensor.type << "strides" << tensor.strides;
    out << "vectorized_dim" << tensor.vectorized_dim;
    out << "components_per_element" << tensor.components_per_element << YAML::EndMap;
  }
  out << YAML::EndSeq;
}

void emit_facts(YAML::Emitter& out, const PlannedStep& step, std::optional<double> measured_us) {
  out << "lines" << YAML::Flow << lines_of(step);
  out << "estimated_us" << fmt::format("{:.2f}", step.tactic.estimated_us);
  if (measured_us) out << "measured_us" << fmt::format("{:.2f}", *measured_us);
  out << "workspace" << step.tactic.workspace;
  emit_tensors(out, "inputs", step.region, step.region.inputs);
  emit_tensors(out, "outputs", step.region, step.region.outputs);
}

void emit_plan(YAML::Emitter& out, const TimedPlan& timed, bool with_facts) {
  out << YAML::BeginMap << "dims" << YAML::Flow << YAML::BeginMap;
  for (const auto& [name, value] : timed.plan->dims) {
    emit_key(out, name);
    out << value;
  }
  out << YAML::EndMap;
  if (!timed.plan->graph.dimensions.empty()) out << "general" << true;
  out << "steps" << YAML::BeginSeq;
  for (std::size_t i = 0; const PlannedStep& step : timed.plan->steps) {
    out << YAML::BeginMap << "name" << YAML::DoubleQuoted << step.name << "provider" << step.tactic.provider;
    out << "tactic" << YAML::DoubleQuoted << step.tactic.name;
    if (with_facts)
      emit_facts(out, step, timed.measured_us.empty() ? std::nullopt : std::optional(timed.measured_us[i]));
    out << YAML::EndMap;
    ++i;
  }
  out << YAML::EndSeq << YAML::EndMap;
}

std::string emit(std::span<const TimedPlan> plans, const std::string& target, bool with_facts) {
  YAML::Emitter out;
  out << YAML::BeginMap << "version" << tactics_version << "release" << std::string(release());
  out << "target" << target << "plans" << YAML::BeginSeq;
  for (const TimedPlan& plan : plans) emit_plan(out, plan, with_facts);
  out << YAML::EndSeq << YAML::EndMap;
  return std::string(out.c_str(), out.size()) + "\n";
}

}  // namespace

TensorRecord record_of(const ir::Value& value) {
  Storage storage = storage_of(value);
  return {std::string(to_string(value.type)), std::move(storage.strides), storage.vectorized_dim,
          storage.components_per_element};
}

std::vector<PlanRecord> parse_tactics(const ir::Source& source, const std::string& target) {
  return Parser(source).parse(target);
}

std::string format_tactics(std::span<const TimedPlan> plans, const std::string& target) {
  return emit(plans, target, true);
}

std::string format_choices(std::span<const std::shared_ptr<const Plan>> plans, const std::string& target) {
  std::vector<TimedPlan> untimed;
  for (const auto& plan : plans) untimed.push_back({plan.get()});
  return emit(untimed, target, false);
}

}  // namespace netrun::backend
