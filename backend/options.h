#pragma once

#include <netrun/error.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backend/plan.h"

namespace netrun::backend {

/// The budget that tunes a network the size of ResNet-50 fully on a 16-core host.
inline constexpr double default_tune_seconds = 8;

/// One candidate that the tuner timed.
struct Trial {
  std::string step;
  /// Both are `split` for the step's parts run apart.
  std::string provider;
  std::string tactic;
  double estimated_us = 0;
  /// The same for the choice that it was timed against.
  double incumbent_estimated_us = 0;
  /// What it added to a run compared with that choice, for one step; negative if it is faster.
  double change_us = 0;
};

/// What the options rule out, for a network and for the bodies in it.
struct Restrictions {
  /// Empty allows all.
  std::span<const std::string> providers;
  std::optional<std::size_t> max_workspace;
};

/// How an engine plans. A callback may be empty, and runs on the thread that asked for the plan.
struct Options {
  /// The providers that may be used; empty allows all.
  std::vector<std::string> providers;
  /// The most workspace that a tactic may ask for, in bytes.
  std::optional<std::size_t> max_workspace;
  /// The folder of tuned choices, by default in the disk cache. An empty path keeps none.
  std::optional<std::filesystem::path> timing_cache;
  /// The time that `Engine::build` may spend on tuning each plan. With 0 it trusts the cost model.
  double tune_seconds = 0;
  /// The path of a tactics file to replay, or empty.
  std::string tactics_file;
  /// Of the data that the tuner runs on.
  std::uint64_t seed = 0;

  /// Returns the positions of the tactics that a step of the lowered graph may use.
  std::function<std::vector<std::size_t>(const ir::Dims&, const ir::Graph& lowered, const Step&,
                                         std::span<const Tactic>)>
      select;
  /// Is told each plan that is made, with its steps' times if it could be run.
  std::function<void(const Plan&, std::span<const double> measured_us)> on_plan;
  /// `stage` is `planning`, `compiling` or `tuning`. It may throw `Cancelled`.
  std::function<void(std::string_view stage, std::size_t done, std::size_t total)> on_progress;
  /// A tactic was discarded for a wrong result, or an engine file had to be lowered again.
  std::function<void(const Diagnostic&)> on_warning;
  std::function<void(const Trial&)> on_trial;
  std::function<void(std::string_view)> on_log;

  Restrictions restrictions() const { return {providers, max_workspace}; }
  void report_progress(std::string_view stage, std::size_t done, std::size_t total) const {
    if (on_progress) on_progress(stage, done, total);
  }
  void log(std::string_view line) const {
    if (on_log) on_log(line);
  }
  void warn(Diagnostic diagnostic) const {
    diagnostic.severity = Diagnostic::Severity::warning;
    if (on_warning) on_warning(diagnostic);
  }
};

}  // namespace netrun::backend
