#include "tests/random/trial/random_device.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <ranges>

namespace netrun::testing::random {
namespace {

using backend::Step;
using backend::Tactic;

/// Of the steps that could be fused.
constexpr double split_share = 0.15;

class RandomDevice final : public backend::Device {
 public:
  RandomDevice(std::shared_ptr<Device> runner, std::shared_ptr<Device> planner, std::uint64_t seed,
               Tamper tamper)
      : runner_(std::move(runner)), planner_(std::move(planner)), seed_(seed), tamper_(std::move(tamper)) {}

  /// The tactics that are not picked stay, in case that one declines.
  std::vector<Tactic> offer(const Step& step) const override {
    std::vector<Tactic> tactics = planner_->offer(step);
    if (tactics.empty()) return tactics;
    const double estimate =
        std::ranges::min(tactics | std::views::transform(&Tactic::estimated_us)) * favour(step);
    std::ranges::sort(tactics, std::greater(), [&](const Tactic& tactic) { return rank(tactic); });
    for (double place = 1; Tactic& tactic : tactics) {
      tactic.estimated_us = estimate * (place *= 1.001);
      // More than 0 still marks a library.
      tactic.startup_us = std::min(tactic.startup_us, 1e-9);
      if (tamper_) tamper_(step, tactic);
    }
    return tactics;
  }

  std::optional<backend::CallLayouts> claim(const ir::Graph& graph, const ir::Node& call) const override {
    return planner_->claim(graph, call);
  }
  backend::Limits limits() const override { return planner_->limits(); }

  std::string target() const override { return runner_->target(); }
  std::string name() const override { return runner_->name(); }
  bool can_run() const override { return runner_->can_run(); }
  backend::Binaries compile(std::span<const std::string> sources) override {
    return runner_->compile(sources);
  }
  void adopt(const backend::Binaries& binaries) override { runner_->adopt(binaries); }
  backend::Buffer allocate(std::size_t bytes) override { return runner_->allocate(bytes); }
  std::unique_ptr<backend::Stream> create_stream() override { return runner_->create_stream(); }

 private:
  /// From 0 to 1.
  double luck(const std::string& key) const {
    return static_cast<double>(std::hash<std::string>()(fmt::format("{} {}", seed_, key)) >> 11U) * 0x1p-53;
  }

  /// The kind comes first, so that a rare one is picked as often as one with thirty tilings.
  std::pair<double, double> rank(const Tactic& tactic) const {
    const std::string kind = kind_of(tactic);
    // Generated kernels have the steps that nothing else can run, and libraries are not ours.
    const double handicap = kind.starts_with("netrun/formula") ? 12 : tactic.startup_us > 0 ? 3 : 1;
    return {std::pow(luck(kind), handicap), luck(tactic.name)};
  }

  /// Multiplies a step's estimate. Small networks gain little from fusion, so it gets a start.
  double favour(const Step& step) const {
    const auto nodes = std::ranges::count_if(
        step.region.nodes, [](const ir::Node& node) { return node.as<ir::Constant>() == nullptr; });
    const std::string key = fmt::format("{} of {} to {}", nodes, step.inputs.size(), step.outputs.size());
    if (nodes > 1 && luck("split " + key) < split_share) return 100;
    return std::pow(0.6, nodes) * std::exp2(luck(key));
  }

  std::shared_ptr<Device> runner_;
  std::shared_ptr<Device> planner_;
  std::uint64_t seed_;
  Tamper tamper_;
};

}  // namespace

std::shared_ptr<backend::Device> with_random_tactics(std::shared_ptr<backend::Device> runner,
                                                     std::shared_ptr<backend::Device> planner,
                                                     std::uint64_t seed, Tamper tamper) {
  return std::make_shared<RandomDevice>(std::move(runner), std::move(planner), seed, std::move(tamper));
}

std::string kind_of(const Tactic& tactic) {
  std::string kind;
  const std::string_view name = std::string_view(tactic.name).substr(0, tactic.name.find('-'));
  for (const auto letters : std::views::split(name, '_')) {
    const std::string_view word(letters.begin(), letters.end());
    const std::size_t digit = word.find_first_of("0123456789");
    // A tiling such as `g2t1k4` has 2 warpgroups in 1 team, and splits K in 4.
    if (name.starts_with("wgmma") && word.size() == 6 && word[0] == 'g') {
      kind += word[5] != '1' ? "_split" : word[3] != '1' ? "_teams" : "";
    } else if (digit > 3) {
      kind += fmt::format("_{}", word.substr(0, digit));
    }
  }
  return fmt::format("{}/{}", tactic.provider, kind.empty() ? name : std::string_view(kind).substr(1));
}

}  // namespace netrun::testing::random
