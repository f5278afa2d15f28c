#include <fmt/format.h>
#include <fmt/ranges.h>
#include <netrun/spelling.h>

#include <algorithm>

#include "cli/results.h"
#include "cli/table.h"
#include "cli/tensor_text.h"

namespace netrun::cli {
namespace {

void add_ports(Table& table, const char* kind, const std::vector<PortInfo>& ports) {
  for (const PortInfo& port : ports) {
    std::string text =
        fmt::format("{}: {}[{}]", port.name, to_string(port.type), fmt::join(port.shape, ", "));
    std::vector<std::string_view> formats;
    for (const Format format : port.formats) formats.push_back(to_string(format));
    if (port.formats != std::vector{Format::linear}) {
      text += fmt::format(" @format({})", fmt::join(formats, ", "));
    }
    if (!port.labels.empty()) text += " with " + count_of(port.labels.size(), "label");
    table.add({kind, text});
  }
}

void print_step_times(const std::vector<StepTime>& times) {
  Table table(">>><<<<");
  table.add({"µs", "floor", "gap", "bound by", "step", "line", "tactic"});
  double total_us = 0;
  double floor_us = 0;
  for (const StepTime& time : times) {
    table.add({spell_us(time.us), spell_us(time.floor_us), spell_us(time.us - time.floor_us), time.bound,
               time.step.name, spell_place(time.step.source), spell_tactic(time.step)});
    total_us += time.us;
    floor_us += time.floor_us;
  }
  table.add({spell_us(total_us), spell_us(floor_us), spell_us(total_us - floor_us), "", "in all"});
  table.print();
}

void print_listing(const Listing& listing, double total_us) {
  Table table(">>>><");
  table.add({"self µs", "total µs", "%", "", listing.file});
  const auto spell_time = [](double us) { return us == 0 ? "" : spell_us(us); };
  for (const LineTime& line : listing.lines) {
    table.add({spell_time(line.self_us), spell_time(line.total_us),
               line.total_us == 0 ? "" : fmt::format("{:.0f}", 100 * line.total_us / total_us),
               std::to_string(line.source.line), line.source.text});
  }
  table.print();
}

void add_comparison(Table& table, const std::string& what, const Comparison& comparison) {
  table.add({comparison.passed ? "ok" : "FAILED", what, fmt::format("error {:.2g}", comparison.error),
             fmt::format("limit {:.2g}", comparison.limit)});
}

/// Each step that failed, or else one row for them all with the one that came nearest to its limit.
void add_steps(Table& table, const std::vector<Comparison>& steps) {
  const Comparison* worst = nullptr;
  bool all_passed = true;
  const auto share = [](const Comparison& step) { return step.limit > 0 ? step.error / step.limit : 0; };
  for (const Comparison& step : steps) {
    if (!step.passed) add_comparison(table, fmt::format("step {} ({})", step.name, step.tactic), step);
    all_passed = all_passed && step.passed;
    if (worst == nullptr || share(step) > share(*worst)) worst = &step;
  }
  if (all_passed && worst != nullptr) {
    add_comparison(table, fmt::format("{}, at worst {}", count_of(steps.size(), "step check"), worst->name),
                   *worst);
  }
}

std::string spell_properties(const TensorInfo& tensor) {
  std::vector<std::string> parts;
  if (tensor.is_shape_tensor)
    parts.emplace_back(tensor.is_execution_tensor ? "shape and execution tensor" : "shape tensor");
  if (tensor.location != "device") parts.push_back("on the " + tensor.location);
  if (tensor.is_broadcast) parts.emplace_back("broadcast");
  if (tensor.range) parts.push_back(fmt::format("range {} to {}", tensor.range->first, tensor.range->second));
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string spell_notes(const StepInfo& step) {
  std::vector<std::string> parts;
  if (step.precision != step.outputs.front().type)
    parts.push_back(fmt::format("in {}", to_string(step.precision)));
  if (step.workspace > 0) parts.push_back(spell_bytes(step.workspace) + " of workspace");
  for (const std::string& text : step.metadata) parts.push_back(fmt::format("{:?}", text));
  return fmt::to_string(fmt::join(parts, ", "));
}

void add_tensors(Table& table, const char* kind, const std::vector<TensorInfo>& tensors) {
  for (const TensorInfo& tensor : tensors) {
    table.add({kind, tensor.name, spell_tensor(tensor), tensor.format, spell_bytes(tensor.bytes),
               spell_properties(tensor)});
  }
}

void print_steps(const std::vector<StepInfo>& steps) {
  Table table("<<<<<<");
  table.add({"step", "line", "result", "format", "tactic"});
  for (const StepInfo& step : steps) {
    const TensorInfo& result = step.outputs.front();
    table.add({step.name, spell_place(step.source), spell_tensor(result), result.format, spell_tactic(step),
               spell_notes(step)});
  }
  table.print();
}

}  // namespace

std::string describe(const Setting& setting) {
  return setting.dims.empty() ? setting.device : setting.device + ", " + spell_dims(setting.dims);
}

void print_text(const Signature& signature) {
  Table table("<<");
  for (const DimensionInfo& dimension : signature.dimensions) {
    const std::string tuned =
        dimension.tuned.empty() ? "" : fmt::format(" @tune({})", fmt::join(dimension.tuned, ", "));
    table.add({"dim", fmt::format("{} in {}..{}{}", dimension.name, dimension.min, dimension.max, tuned)});
  }
  add_ports(table, "input", signature.inputs);
  add_ports(table, "output", signature.outputs);
  table.print();
}

void print_text(const RunResult& result) {
  for (const PortInfo& port : result.ports) print_output(port, result.outputs.at(port.name));
}

void print_text(const BuildResult& result) {
  fmt::print("Built {} for {} in {:.1f} s\n", result.path, result.device, result.seconds);
  for (const Dims& dims : result.shapes) {
    if (!dims.empty()) fmt::print("  {}\n", spell_dims(dims));
  }
}

void print_text(const BenchResult& result) {
  const Benchmark& benchmark = result.benchmark;
  fmt::print("{}\n", describe(result.setting));
  Table table("<<", "  ");
  table.add({"median", fmt::format("{:.4f} ms", benchmark.median_ms)});
  table.add({"p99", fmt::format("{:.4f} ms", benchmark.p99_ms)});
  table.add({"throughput",
             fmt::format("{:.1f} {}/s", result.items_per_second(), benchmark.batch > 1 ? "items" : "runs")});
  table.add({"build", fmt::format("{:.1f} s", result.build_seconds)});
  table.print();
  if (!result.profile) return;
  fmt::print("\n");
  print_step_times(result.profile->steps);
  double total_us = 0;
  for (const StepTime& time : result.profile->steps) total_us += time.us;
  for (const Listing& listing : result.listings) {
    fmt::print("\n");
    print_listing(listing, total_us);
  }
}

void print_text(const VerifyResult& result) {
  const Verification& verification = result.verification;
  fmt::print("{}\n", describe(result.setting));
  Table table("<<<<", "  ");
  add_steps(table, verification.steps);
  for (const Comparison& output : verification.outputs) {
    add_comparison(table, output.name + " against the reference", output);
  }
  for (const Comparison& output : verification.expected) {
    add_comparison(table, output.name + " against --expect", output);
  }
  table.print();
  for (const std::string& skipped : verification.skipped) fmt::print("  skipped {}\n", skipped);
}

void print_text(const InspectResult& result) {
  const Inspection& inspection = result.inspection;
  fmt::print("{}\n\n", describe(result.setting));
  Table ports("<<<<><");
  add_tensors(ports, "input", inspection.inputs);
  add_tensors(ports, "output", inspection.outputs);
  ports.print();
  fmt::print("\n");
  print_steps(inspection.steps);
  fmt::print("\n{}, an arena of {}", count_of(inspection.steps.size(), "step"),
             spell_bytes(inspection.arena_bytes));
  if (inspection.weight_bytes > 0) fmt::print(", {} of weights", spell_bytes(inspection.weight_bytes));
  fmt::print("\n");
}

}  // namespace netrun::cli
