#include "backend/tuning/result_check.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "backend/checking/compare.h"
#include "backend/checking/reference.h"
#include "backend/floor.h"
#include "backend/running/dead_rows.h"
#include "backend/tuning/sample.h"
#include "ir/pack.h"
#include "ir/parallel.h"
#include "ir/slices.h"

namespace netrun::backend {
namespace {

/// What one core evaluates in a few milliseconds.
constexpr double quick_operations = 2e7;

/// A sample of each output.
using Result = std::vector<Tensor>;

class Checker {
 public:
  Checker(Rig& rig, const Step& step) : rig_(rig), step_(step) {
    for (std::size_t i = 0; i < step.outputs.size(); ++i) {
      samples_.emplace_back(output(i));
      tolerances_.push_back(step_tolerance(step.region, i, ir::volume(output(i).shape).typical()));
    }
  }

  Result run(std::span<const Pick> picks) {
    // Otherwise a tactic that wrote nothing would pass on the results of the one before it.
    for (std::size_t i = 0; i < samples_.size(); ++i) spoil(i);
    for (const Pick pick : picks) rig_.launch(pick)();
    clear_dead_rows(step_.region, step_.inputs, step_.outputs, rig_.memory(), rig_.stream());
    Result result;
    for (std::size_t i = 0; i < samples_.size(); ++i) {
      const std::byte* buffer = rig_.memory().address(step_.outputs[i]);
      result.push_back(samples_[i].take(output(i).type, [&](std::span<std::byte> to, std::size_t offset) {
        rig_.stream().download(to, buffer + offset);
      }));
    }
    return result;
  }

  /// Nothing if the seeded inputs put an index out of range, since the step then has no right result.
  std::optional<Result> reference() {
    std::vector<Tensor> inputs;
    for (const ir::ValueId value : step_.inputs) inputs.push_back(rig_.memory().read(value));
    std::vector<Reference> references;
    try {
      references = step_reference(step_.region, inputs);
    } catch (const Error&) {
      return std::nullopt;
    }
    Result result;
    for (std::size_t i = 0; i < samples_.size(); ++i) {
      const Tensor buffer = ir::pack(references[i].tensor.to(output(i).type), output(i).layout);
      result.push_back(samples_[i].take(buffer.type(), [&](std::span<std::byte> to, std::size_t offset) {
        std::memcpy(to.data(), buffer.data() + offset, to.size());
      }));
      tolerances_[i] = references[i].tolerance;
    }
    return result;
  }

  std::optional<std::string> disagreement(const Result& actual, const Result& expected) const {
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const Difference difference = compare(actual[i], expected[i]);
      if (!within(difference, tolerances_[i])) return describe(difference, tolerances_[i]);
    }
    return std::nullopt;
  }

 private:
  const ir::Value& output(std::size_t i) const { return step_.region.values[step_.region.outputs[i].value]; }

  /// A slice lies among tensors that later steps need, so only its first pixel is spoilt.
  void spoil(std::size_t i) const {
    if (!ir::is_slice(output(i).layout)) return rig_.memory().fill(step_.outputs[i], poison);
    const std::size_t bytes = output(i).shape[1].value() * size_of(output(i).type);
    rig_.stream().fill(rig_.memory().address(step_.outputs[i]), poison, bytes);
  }

  Rig& rig_;
  const Step& step_;
  /// By output: those of its types, until the reference has refined them.
  std::vector<Tolerance> tolerances_;
  std::vector<Sample> samples_;
};

bool is_quick_to_evaluate(const ir::Graph& region) {
  const Work work = work_of(region);
  // Fetching and converting a byte costs the host about as much as ten operations.
  return work.matrix_operations + work.scalar_operations + 10 * work.bytes <=
         quick_operations * ir::thread_count();
}

}  // namespace

std::vector<WrongResult> find_wrong_results(Rig& rig, const Choices& choices, int unit,
                                            std::span<const Option> options) {
  const Step& step = choices.alternatives().units[unit].step;
  // Only the run knows how much of such an output is in use.
  if (step.region.nodes.back().as<ir::Stage>() != nullptr) return {};
  Checker checker(rig, step);
  rig.reach(choices, unit);
  std::vector<Result> results;
  std::set<std::string> providers;
  for (const Option option : options) {
    results.push_back(checker.run(choices.picks(unit, option)));
    if (option != split) providers.insert(choices.provider(unit, option));
  }
  const bool disputed = std::any_of(results.begin() + 1, results.end(), [&](const Result& result) {
    return checker.disagreement(result, results.front()).has_value();
  });
  if (!disputed && (providers.size() > 1 || !is_quick_to_evaluate(step.region))) return {};

  const std::optional<Result> reference = checker.reference();
  std::vector<WrongResult> wrong;
  for (std::size_t i = 0; reference && i < results.size(); ++i) {
    if (auto detail = checker.disagreement(results[i], *reference)) wrong.push_back({options[i], *detail});
  }
  return wrong;
}

}  // namespace netrun::backend
