#include "backend/fitting.h"

#include <fmt/format.h>

#include <algorithm>

#include "backend/aliases.h"
#include "backend/dimensions.h"
#include "ir/control.h"

namespace netrun::backend {
namespace {

void fit_shape(ir::Shape& shape, const ir::Dims& dims) {
  for (ir::Extent& extent : shape) extent = extent.at(dims);
}

bool writes_nothing(const ir::Graph& region, const ir::Dims& dims) {
  return !ir::has_effect(region.nodes.back()) &&
         std::ranges::all_of(region.outputs, [&](const ir::Port& port) {
           const ir::Shape& shape = region.values[port.value].shape;
           return std::ranges::any_of(shape, [&](const ir::Extent& extent) { return extent.at(dims) == 0; });
         });
}

/// Then its elements say nothing, and only its address tells it from others.
bool may_be_omitted(const ir::Graph& region, const Tensor& tensor) {
  return tensor.bytes() >= least_omitted_bytes &&
         std::ranges::any_of(region.nodes, [&](const ir::Node& node) {
           return node.as<ir::Constant>() != nullptr &&
                  node.as<ir::Constant>()->tensor.data() == tensor.data();
         });
}

/// What a provider derives from constants, such as a bias, has a new address in each offer.
bool is_same(const ir::Graph& region, const Packing& a, const Packing& b) {
  const auto is_same_tensor = [&](const Tensor& x, const Tensor& y) {
    if (x.type() != y.type() || x.shape() != y.shape()) return false;
    return x.data() == y.data() ||
           (!may_be_omitted(region, x) && !may_be_omitted(region, y) && x.has_bytes_of(y));
  };
  return a.recipe == b.recipe && std::ranges::equal(a.sources, b.sources, is_same_tensor);
}

/// Makes `tactic` find its constants among those of `packed`.
Tactic with_constants_of(const ir::Graph& region, const std::vector<Packing>& packed, Tactic tactic) {
  std::vector<std::size_t> positions;
  for (const Packing& wanted : tactic.constants) {
    const auto found =
        std::ranges::find_if(packed, [&](const Packing& one) { return is_same(region, one, wanted); });
    if (found == packed.end()) throw Unsupported("it needs its weights in another form at this size");
    positions.push_back(found - packed.begin());
  }
  tactic.bind = [bind = std::move(tactic.bind), positions](const Bindings& general, Stream& stream) {
    Bindings bindings = general;
    bindings.constants.clear();
    for (const std::size_t position : positions) bindings.constants.push_back(general.constants[position]);
    return bind(bindings, stream);
  };
  return tactic;
}

}  // namespace

Step fit_step(const Step& step, const ir::Dims& dims) {
  return {step.name, step.is_general() ? ir::specialize(step.region, dims) : step.region, step.inputs,
          step.outputs};
}

Step typical_step(const Step& step) { return fit_step(step, profiles_of(step.region).front()); }

Tactic fit_tactic(const Step& step, const Tactic& tactic, const ir::Dims& dims) {
  Tactic fitted{.provider = tactic.provider,
                .name = tactic.name,
                .estimated_us = tactic.estimated_us,
                .workspace = tactic.workspace,
                .updated_input = tactic.updated_input,
                .bind = std::cref(tactic.bind)};
  if (!step.is_general()) return fitted;
  if (writes_nothing(step.region, dims)) {
    fitted.workspace = 0;
    fitted.bind = [](const Bindings&, Stream&) -> Launch { return [] {}; };
    return fitted;
  }
  if (tactic.resize) {
    Tactic resized = tactic.resize(dims);
    fitted.name = std::move(resized.name);
    fitted.workspace = resized.workspace;
    fitted.bind = std::move(resized.bind);
  }
  fitted.bind = [bind = std::move(fitted.bind), dims](Bindings bindings, Stream& stream) {
    bindings.dims = dims;
    return bind(bindings, stream);
  };
  return fitted;
}

std::vector<Access> accesses_of(std::span<const PlannedStep> steps) {
  std::vector<Access> accesses;
  for (const PlannedStep& step : steps) {
    accesses.push_back({.workspace = step.tactic.workspace});
    accesses.back().add(step);
    if (step.tactic.updated_input >= 0)
      accesses.back().update = {step.inputs[step.tactic.updated_input], step.outputs.front()};
  }
  return accesses;
}

Fitter::Fitter(Plan general)
    : general_(std::make_shared<const Plan>(std::move(general))), aliases_(find_aliases(general_->graph)) {}

Plan Fitter::fit(const ir::Dims& dims) const {
  const ir::Graph& graph = general_->graph;
  Plan plan{.device = general_->device,
            .dims = dims,
            .graph = {.values = graph.values, .inputs = graph.inputs, .outputs = graph.outputs},
            .constant_bytes = general_->constant_bytes,
            .general = general_};
  for (ir::Value& value : plan.graph.values) fit_shape(value.shape, dims);
  for (auto* ports : {&plan.graph.inputs, &plan.graph.outputs}) {
    for (ir::Port& port : *ports) {
      if (port.contents) fit_shape(*port.contents, dims);
    }
  }
  plan.steps.reserve(general_->steps.size());
  for (const PlannedStep& step : general_->steps) {
    // GCC 14 destroys a braced base twice if a later initializer throws, so this comes first.
    Tactic tactic = fit_tactic(step, step.tactic, dims);
    plan.steps.push_back({{.name = step.name, .inputs = step.inputs, .outputs = step.outputs},
                          std::move(tactic),
                          step.constants});
  }
  plan.memory = plan_memory(plan.graph, accesses_of(plan.steps), aliases_);
  return plan;
}

Plan in_detail(Plan plan) {
  const std::shared_ptr<const Plan> general = std::move(plan.general);
  plan.graph.nodes = general->graph.nodes;
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    plan.steps[i].region = fit_step(general->steps[i], plan.dims).region;
    plan.steps[i].tactic.bind = nullptr;
  }
  return plan;
}

std::vector<Tactic> offer_by_shape(const Step& step, const Provider& provider) {
  if (!step.is_general()) return provider(step);
  const auto general = std::make_shared<const Step>(step);
  std::vector<Tactic> tactics = provider(typical_step(step));
  for (Tactic& tactic : tactics) {
    tactic.is_general = true;
    tactic.resize = [general, provider, name = tactic.name, packed = tactic.constants](const ir::Dims& dims) {
      for (Tactic& offered : provider(fit_step(*general, dims))) {
        if (offered.name == name) return with_constants_of(general->region, packed, std::move(offered));
      }
      throw Unsupported(fmt::format("'{}' is not on offer at this size", name));
    };
  }
  return tactics;
}

}  // namespace netrun::backend
