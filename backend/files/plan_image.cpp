// An image's text is read only by the release that wrote it. Each line starts with its kind:
//
//   graph CHECKSUM                      the lowered graph
//   constant CHECKSUM TYPE EXTENT...    each of its constants, with `zeros` for one that is not stored
//   step NODE...                        each step, followed by
//   packed CHECKSUM                     each of its tactic's constants
//   code DIGEST                         of the compiled code's keys and the packings' recipes

#include "backend/files/plan_image.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <iterator>
#include <set>
#include <sstream>

#include "backend/cache.h"
#include "backend/control/control.h"
#include "backend/fitting.h"
#include "backend/operands.h"
#include "backend/planning/regions.h"
#include "ir/control.h"
#include "ir/parallel.h"
#include "ir/serialization.h"

namespace netrun::backend {
namespace {

constexpr std::string_view zeros = "zeros";

std::string store(const Tensor& tensor, FileData& data) {
  return data.emplace(digest(bytes_of(tensor)), tensor).first->first;
}

bool is_all_zeros(std::span<const std::byte> bytes) {
  return bytes.empty() ||
         (bytes[0] == std::byte{} && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

bool packs(const Tactic& tactic, const Tensor& constant) {
  return std::ranges::any_of(tactic.constants, [&](const Packing& packing) {
    return std::ranges::count(packing.sources, constant.data(), &Tensor::data) > 0;
  });
}

/// The plan's graph without what the packed constants make needless.
ir::Graph stripped_graph(const Plan& plan) {
  std::set<const std::byte*> read_directly;
  for (const PlannedStep& step : plan.steps) {
    for (const ir::Node& node : step.region.nodes) {
      const auto* constant = node.as<ir::Constant>();
      if (constant != nullptr && !packs(step.tactic, constant->tensor))
        read_directly.insert(constant->tensor.data());
    }
  }
  ir::Graph graph = plan.graph;
  for (ir::Node& node : graph.nodes) {
    auto* constant = std::get_if<ir::Constant>(&node.operation);
    if (constant == nullptr) continue;
    Tensor& tensor = constant->tensor;
    if (tensor.bytes() >= least_omitted_bytes && !read_directly.contains(tensor.data()))
      tensor = Tensor(tensor.type(), tensor.shape());
  }
  return graph;
}

std::string describe_graph(const Plan& plan, FileData& data) {
  const ir::SerializedGraph graph = ir::serialize(stripped_graph(plan));
  const Tensor bytes(Type::u8, {std::ssize(graph.bytes)});
  std::ranges::copy(graph.bytes, bytes.data());
  std::string text = fmt::format("graph {}\n", store(bytes, data));
  for (const Tensor& constant : graph.constants) {
    const bool is_zeros = is_all_zeros(bytes_of(constant));
    text +=
        fmt::format("constant {} {}\n", is_zeros ? zeros : store(constant, data), describe_type(constant));
  }
  return text;
}

/// The positions of the nodes between a step's inputs and its outputs.
std::set<int> nodes_of(const Step& step, const ir::Graph& graph, const ir::Uses& uses) {
  std::set<int> nodes;
  for (std::vector<ir::ValueId> open = step.outputs; !open.empty();) {
    const ir::ValueId value = open.back();
    open.pop_back();
    if (std::ranges::count(step.inputs, value) > 0) continue;
    const ir::Node& node = graph.nodes[uses.producer(value)];
    if (node.as<ir::Constant>() == nullptr && nodes.insert(uses.producer(value)).second)
      open.insert(open.end(), node.inputs.begin(), node.inputs.end());
  }
  return nodes;
}

std::string digest_of_code(std::span<const Tactic* const> tactics, const Binaries& binaries) {
  std::string text;
  for (const auto& [key, code] : binaries) text += key + '\n';
  for (const Tactic* tactic : tactics) {
    for (const Packing& packing : tactic->constants) text += packing.recipe + '\n';
  }
  return digest(text);
}

struct Image {
  struct Step {
    std::vector<int> nodes;
    std::vector<Tensor> packed;
  };

  Tensor graph;
  std::vector<Tensor> constants;
  /// The data of those that were not stored.
  std::set<const std::byte*> blanks;
  std::vector<Step> steps;
  std::string code;
};

Image parse_image(const std::string& text, const FileData& data) {
  const auto find = [&](const std::string& checksum) {
    if (!data.contains(checksum)) throw Error("the engine is damaged: a plan refers to data that it lacks");
    return data.at(checksum);
  };
  Image image;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    std::string kind;
    fields >> kind;
    if (kind == "step") {
      image.steps.push_back({.nodes = {std::istream_iterator<int>(fields), {}}});
      continue;
    }
    std::string checksum;
    std::string type;
    std::getline(fields >> checksum >> std::ws, type);
    if (kind == "graph") image.graph = find(checksum);
    if (kind == "code") image.code = checksum;
    if (kind == "packed" && !image.steps.empty()) image.steps.back().packed.push_back(find(checksum));
    if (kind != "constant") continue;
    image.constants.push_back(
        tensor_of_type(type, checksum == zeros ? std::nullopt : std::optional(find(checksum))));
    if (checksum == zeros) image.blanks.insert(image.constants.back().data());
  }
  return image;
}

/// Equal constants are stored once, and so are the zeros that stand in for unequal ones. Tactics tell those
/// apart by their addresses.
ir::Graph graph_of(const Image& image) {
  ir::Graph graph = ir::deserialize(bytes_of(image.graph), image.constants);
  for (ir::Node& node : graph.nodes) {
    auto* constant = std::get_if<ir::Constant>(&node.operation);
    if (constant != nullptr && image.blanks.contains(constant->tensor.data()))
      constant->tensor = Tensor(constant->tensor.type(), constant->tensor.shape());
  }
  return graph;
}

/// A stored graph lacks the typical values that the symbols of a general plan carry.
ir::Graph with_typical_values(ir::Graph graph, const ir::Dims& typical) {
  if (graph.dimensions.empty()) return graph;
  std::set<std::string> names;
  for (const ir::Dimension& dimension : graph.dimensions) names.insert(dimension.symbol.name());
  ir::Graph result = ir::generalize(graph, typical, names);
  for (std::size_t i = 0; i < graph.dimensions.size(); ++i)
    result.dimensions[i].tuned = graph.dimensions[i].tuned;
  return result;
}

/// Leaves the unit with no tactic if it has none that fits.
Unit restore_unit(Step step, const StepRecord& entry, std::span<const Tensor> packed, const Device& device) {
  Unit unit{.step = std::move(step)};
  const auto is_named = [&](const Tactic& tactic) {
    return tactic.provider == entry.provider && tactic.name == entry.tactic;
  };
  for (Tactic& tactic : unfused_node(unit.step) == nullptr ? device.offer_until(unit.step, is_named)
                                                           : offer_step(unit.step, {device})) {
    if (!is_named(tactic) || unit.step.name != entry.name || tactic.constants.size() != packed.size())
      continue;
    for (std::size_t i = 0; i < packed.size(); ++i) {
      tactic.constants[i].sources = {packed[i]};
      tactic.constants[i].pack = [tensor = packed[i]] { return tensor; };
    }
    unit.tactics.push_back(std::move(tactic));
  }
  return unit;
}

}  // namespace

bool can_have_image(const ir::Graph& graph) { return ir::measured_symbols(graph).empty(); }

std::string ImageWriter::write(const Plan& plan, const Binaries& binaries) {
  std::vector<const Tactic*> tactics;
  for (const PlannedStep& step : plan.steps) tactics.push_back(&step.tactic);
  pack(tactics);

  const ir::Uses uses(plan.graph);
  std::string text = describe_graph(plan, *data_);
  for (const PlannedStep& step : plan.steps) {
    text += fmt::format("step {}\n", fmt::join(nodes_of(step, plan.graph, uses), " "));
    for (const Packing& packing : step.tactic.constants)
      text += fmt::format("packed {}\n", checksums_.at(ConstantPool::key_of(packing)));
  }
  return text + fmt::format("code {}\n", digest_of_code(tactics, binaries));
}

void ImageWriter::pack(std::span<const Tactic* const> tactics) {
  std::vector<std::pair<const Packing*, std::string*>> missing;
  for (const Tactic* tactic : tactics) {
    for (const Packing& packing : tactic->constants) {
      const auto [entry, is_new] = checksums_.try_emplace(ConstantPool::key_of(packing));
      if (is_new) missing.emplace_back(&packing, &entry->second);
    }
  }
  std::vector<FileData> packed(missing.size());
  ir::parallel_for(std::ssize(missing),
                   [&](std::int64_t i) { *missing[i].second = store(missing[i].first->pack(), packed[i]); });
  for (FileData& one : packed) data_->merge(one);
}

std::optional<RestoredPlan> restore_image(const std::string& text, const FileData& data,
                                          const PlanRecord& record, Device& device) {
  const Image image = parse_image(text, data);
  RestoredPlan plan{.graph = with_typical_values(graph_of(image), record.dims)};
  const auto is_sound = [&](const Image::Step& step) {
    return !step.nodes.empty() && std::ranges::min(step.nodes) >= 0 &&
           std::ranges::max(step.nodes) < std::ssize(plan.graph.nodes);
  };
  if (image.steps.size() != record.steps.size() || !std::ranges::all_of(image.steps, is_sound))
    return std::nullopt;

  const Regions regions(plan.graph);
  std::vector<Unit>& units = plan.alternatives.units;
  units.resize(image.steps.size());
  ir::parallel_for(std::ssize(units), [&](std::int64_t i) {
    units[i] =
        restore_unit(regions.cut(image.steps[i].nodes), record.steps[i], image.steps[i].packed, device);
  });

  std::vector<const Tactic*> tactics;
  std::vector<std::string> sources;
  for (const Unit& unit : units) {
    if (unit.tactics.empty()) return std::nullopt;
    plan.alternatives.roots.push_back(static_cast<int>(tactics.size()));
    tactics.push_back(&unit.tactics.front());
    std::ranges::copy(unit.tactics.front().sources, std::back_inserter(sources));
  }
  if (digest_of_code(tactics, device.compile(sources)) != image.code) return std::nullopt;
  return plan;
}

}  // namespace netrun::backend
