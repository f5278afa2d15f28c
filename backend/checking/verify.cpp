#include "backend/checking/verify.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "backend/checking/overflow.h"
#include "backend/checking/reference.h"
#include "backend/fitting.h"
#include "backend/planning/alternatives.h"
#include "ir/control.h"

namespace netrun::backend {
namespace {

/// Tensors by their values in the lowered graph.
using Activations = std::map<ir::ValueId, Tensor>;

std::string label_of(const Tactic& tactic) { return fmt::format("{}/{}", tactic.provider, tactic.name); }

/// Compares a result with its reference, and says how it departs, if it does.
std::optional<std::string> departure(const Tensor& result, const Reference& reference, Finding& finding) {
  finding.tolerance = reference.tolerance;
  if (result.shape() != reference.tensor.shape())
    return fmt::format("its shape is {}, not {}", result.shape(), reference.tensor.shape());
  finding.difference = compare(result, reference.tensor);
  if (within(finding.difference, finding.tolerance)) return std::nullopt;
  return describe(finding.difference, finding.tolerance);
}

/// At the step's first line, unless a tensor in it overflows.
Diagnostic blame(const Step& step, std::span<const Tensor> inputs, const Difference& difference,
                 std::string message) {
  if (const auto overflow = difference.mismatches > 0 ? find_overflow(step.region, inputs) : std::nullopt) {
    Diagnostic error = ir::diagnose(overflow->location, std::move(message));
    error.notes.insert(
        error.notes.begin(),
        fmt::format(
            "the result here reaches {:.6g}, which overflows {}; give it a wider type with @precision",
            overflow->value, to_string(overflow->type)));
    return error;
  }
  Diagnostic error = diagnose(step, std::move(message));
  if (const std::vector<int> lines = lines_of(step); lines.size() > 1)
    error.notes.push_back(fmt::format("the step computes lines {}", fmt::join(lines, ", ")));
  return error;
}

void check_step(const Step& step, const Tactic& tactic, std::span<const Tensor> inputs,
                std::span<const Tensor> results, std::span<const Reference> references,
                Verification& report) {
  for (std::size_t i = 0; i < results.size(); ++i) {
    Finding finding{.name = step.name, .tactic = label_of(tactic)};
    if (const auto how = departure(results[i], references[i], finding)) {
      finding.failure = blame(
          step, inputs, finding.difference,
          fmt::format("step '{}' departs from the reference with {}: {}", step.name, finding.tactic, *how));
    }
    report.steps.push_back(std::move(finding));
  }
}

Finding check_output(const ir::Port& port, const Tensor& result, const Reference& reference,
                     std::string_view source) {
  Finding finding{.name = port.name};
  if (const auto how = departure(result, reference, finding))
    finding.failure =
        ir::diagnose(port.location, fmt::format("output '{}' departs from {}: {}", port.name, source, *how));
  return finding;
}

/// Fitting may have put a body in the place of its branch or loop, but that still runs as many steps.
std::vector<Reference> fitted_reference(const Step& general, const Step& fitted,
                                        std::span<const Tensor> inputs) {
  return ir::is_control(general.region.nodes.back()) ? network_reference(fitted.region, inputs)
                                                     : step_reference(fitted.region, inputs);
}

void check_chosen_tactics(Execution& execution, Activations* activations, Verification& report) {
  const Plan& plan = execution.plan();
  execution.trace(
      [&](const PlannedStep& ran, std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
        const Step& general = plan.origin().steps[&ran - plan.steps.data()];
        const Step step = fit_step(general, plan.dims);
        check_step(step, ran.tactic, inputs, outputs, fitted_reference(general, step, inputs), report);
        if (activations == nullptr) return;
        for (std::size_t i = 0; i < inputs.size(); ++i) activations->emplace(step.inputs[i], inputs[i]);
      });
}

void check_unit(const Plan& plan, const Unit& unit, Activations& activations, Verification& report) {
  const Step step = fit_step(unit.step, plan.dims);
  std::vector<Tensor> inputs;
  for (const ir::ValueId value : step.inputs) inputs.push_back(activations.at(value));
  const std::vector<Reference> references = fitted_reference(unit.step, step, inputs);
  // What the plan keeps inside a step never lay in memory, so the reference stands in for it.
  for (std::size_t i = 0; i < references.size(); ++i) {
    const Type type = step.region.values[step.region.outputs[i].value].type;
    activations.emplace(step.outputs[i], references[i].tensor.to(type));
  }
  for (const Tactic& tactic : unit.tactics) {
    try {
      Tactic fitted = fit_tactic(unit.step, tactic, plan.dims);
      fitted.constants = tactic.constants;
      check_step(step, fitted, inputs, run_step(*plan.device, step, fitted, inputs), references, report);
    } catch (const Unsupported& refusal) {
      report.skipped.push_back({.step = step.name, .tactic = label_of(tactic), .reason = refusal.what()});
    }
  }
}

void check_all_tactics(const Plan& plan, std::string_view filter, Activations& activations,
                       Verification& report) {
  Alternatives alternatives = find_alternatives(plan.origin().graph, *plan.device, {});
  // Together they compile on all cores.
  std::vector<std::string> sources;
  for (Unit& unit : alternatives.units) {
    std::erase_if(unit.tactics,
                  [&](const Tactic& tactic) { return tactic.name.find(filter) == std::string::npos; });
    for (const Tactic& tactic : unit.tactics)
      sources.insert(sources.end(), tactic.sources.begin(), tactic.sources.end());
  }
  plan.device->compile(sources);
  for (const Unit& unit : alternatives.units) check_unit(plan, unit, activations, report);
}

/// Another framework may be as far from the reference as netrun is, in the other direction.
Reference from_another_framework(const Tensor& tensor, const Tolerance& ours) {
  const Tolerance stored = tolerance_for(tensor.type());
  return {
      .tensor = tensor,
      .tolerance = {.relative_norm = ours.relative_norm + std::max(ours.relative_norm, stored.relative_norm),
                    .largest = ours.largest + std::max(ours.largest, stored.largest),
                    .mismatches = 2 * ours.mismatches}};
}

}  // namespace

std::vector<Diagnostic> Verification::failures() const {
  std::vector<Diagnostic> diagnostics;
  for (const std::vector<Finding>* findings : {&steps, &outputs, &expected}) {
    for (const Finding& finding : *findings) {
      if (finding.failure) diagnostics.push_back(*finding.failure);
    }
  }
  return diagnostics;
}

Verification verify(const ir::Graph& network, Execution& execution, std::span<const Tensor> inputs,
                    const VerifyOptions& options) {
  // The outputs come from a run as users get it, in which steps may overlap.
  const std::vector<Tensor> outputs = execution.run(inputs);

  // The run may have updated some of them.
  for (std::size_t port = 0; port < inputs.size(); ++port) execution.set_input(port, inputs[port]);
  Verification report;
  Activations activations;
  check_chosen_tactics(execution, options.all_tactics ? &activations : nullptr, report);
  if (options.all_tactics) check_all_tactics(execution.plan(), options.tactic_filter, activations, report);

  const std::vector<Reference> references =
      network_reference(ir::specialize(network, execution.plan().dims), inputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const ir::Port& port = network.outputs[i];
    report.outputs.push_back(check_output(port, outputs[i], references[i], "the reference"));
    const auto expected = options.expected.find(port.name);
    if (expected == options.expected.end()) continue;
    const Reference theirs = from_another_framework(expected->second, references[i].tolerance);
    report.expected.push_back(check_output(port, outputs[i], theirs, "what was expected"));
  }
  return report;
}

}  // namespace netrun::backend
