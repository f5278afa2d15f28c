#include "backend/tuning/tuner.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <future>
#include <map>
#include <set>

#include "backend/plan.h"
#include "backend/planning/choice_cache.h"
#include "backend/tuning/race.h"
#include "backend/tuning/result_check.h"
#include "ir/parallel.h"

namespace netrun::backend {
namespace {

using Clock = std::chrono::steady_clock;

/// No batch of candidates starts compiling after this share of the budget, so that time is left to run them.
constexpr double compile_share = 0.55;
/// A batch cannot be interrupted, so it holds only enough to keep all cores busy.
constexpr std::size_t sources_per_core = 4;
/// The share of a contest's time that goes to timing; the rest is for binding, checking and recording.
constexpr double timing_share = 0.5;
/// How many of a group's losers the second round times again, now that their neighbours are settled.
constexpr std::size_t runners_up = 2;

/// How many options of a group get a turn.
int turns_for(double seconds) {
  return static_cast<int>(std::clamp(std::round(1.25 * seconds), 4.0, 1000.0));
}

/// The chosen option, then the best of each provider and splitting, then the others by their estimates.
std::vector<Option> shortlist(const Choices& choices, int unit, int turns) {
  std::vector<Option> others = choices.options(unit);
  if (others.empty()) return {};
  const double limit = hopeless_factor * choices.estimate(unit, others.front());
  std::erase_if(others, [&](Option option) {
    return option == choices.chosen(unit) || choices.estimate(unit, option) > limit;
  });

  std::vector<Option> list{choices.chosen(unit)};
  std::set<std::string> providers{choices.provider(unit, list.front())};
  std::vector<Option> rest;
  for (const Option option : others)
    (providers.insert(choices.provider(unit, option)).second ? list : rest).push_back(option);
  for (const Option option : rest) {
    if (std::ssize(list) < turns) list.push_back(option);
  }
  return list;
}

/// A group's turn in a round.
struct Contest {
  /// The units of the group that are in use.
  std::vector<int> units;
  std::vector<Option> options;
};

class Tuner {
 public:
  Tuner(const ir::Graph& graph, Choices& choices, std::span<const double> past_budgets, Device& device,
        const Options& options)
      : graph_(graph),
        choices_(choices),
        alternatives_(choices.alternatives()),
        past_budgets_(past_budgets),
        device_(device),
        options_(options),
        turns_(turns_for(options.tune_seconds)) {}

  /// The second round also serves the parts of whatever the first one split.
  void run() {
    for (int round = 0; round < 2 && !is_past(1); ++round) {
      const std::vector<Contest> contests = find_contests();
      if (contests.empty()) return;
      if (!rig_) rig_.emplace(graph_, choices_, device_, options_.seed);
      prepare(contests);
      for (std::size_t i = 0; i < contests.size() && !is_past(1); ++i) {
        options_.report_progress("tuning", i, contests.size());
        hold(contests[i], seconds_left() / static_cast<double>(contests.size() - i));
      }
      options_.report_progress("tuning", contests.size(), contests.size());
    }
  }

 private:
  double seconds_left() const {
    return options_.tune_seconds - std::chrono::duration<double>(Clock::now() - start_).count();
  }
  bool is_past(double share) const { return seconds_left() < (1 - share) * options_.tune_seconds; }

  int group_of(int unit) const { return alternatives_.units[unit].group; }

  std::vector<Contest> find_contests() const {
    std::vector<Contest> contests;
    std::map<int, std::size_t> positions;
    for (const int unit : choices_.units_in_use()) {
      if (past_budgets_[group_of(unit)] >= options_.tune_seconds) continue;
      const auto [entry, is_new] = positions.emplace(group_of(unit), contests.size());
      if (is_new) {
        const auto held = finalists_.find(group_of(unit));
        contests.push_back(
            {.options = held != finalists_.end() ? held->second : shortlist(choices_, unit, turns_)});
      }
      contests[entry->second].units.push_back(unit);
    }
    std::erase_if(contests, [](const Contest& contest) { return contest.options.size() < 2; });
    return contests;
  }

  std::vector<Pick> picks_of(const Contest& contest, Option option) const {
    std::vector<Pick> all;
    for (const int unit : contest.units)
      std::ranges::copy(choices_.picks(unit, option), std::back_inserter(all));
    return all;
  }

  /// Every group's first option, then every group's second, and so on.
  std::vector<Pick> candidates_by_promise(std::span<const Contest> contests) const {
    std::multimap<std::size_t, Pick> by_rank;
    for (const Contest& contest : contests) {
      for (std::size_t rank = 0; rank < contest.options.size(); ++rank) {
        for (const Pick pick : picks_of(contest, contest.options[rank])) by_rank.emplace(rank, pick);
      }
    }
    std::vector<Pick> picks;
    for (const auto& [rank, pick] : by_rank) picks.push_back(pick);
    return picks;
  }

  /// Appends those that are neither compiled nor listed.
  void add_sources(std::span<const Pick> picks, std::vector<std::string>& sources) const {
    std::set<std::string> listed(sources.begin(), sources.end());
    for (const Pick pick : picks) {
      for (const std::string& source : alternatives_.tactic(pick).sources) {
        if (!compiled_.contains(source) && listed.insert(source).second) sources.push_back(source);
      }
    }
  }

  /// Compiles the current plan, and as many candidates as the time allows.
  void prepare(std::span<const Contest> contests) {
    std::vector<Pick> picks = choices_.picks();
    std::vector<std::string> sources;
    add_sources(picks, sources);
    const std::size_t needed = sources.size();
    std::ranges::copy(candidates_by_promise(contests), std::back_inserter(picks));
    add_sources(picks, sources);
    rig_->load_constants(picks);

    // A library is slow to load and to plan, and needs no compiler, so its tactics bind meanwhile.
    std::erase_if(picks, [&](Pick pick) { return !alternatives_.tactic(pick).sources.empty(); });
    auto unbound = picks.begin();
    for (std::size_t done = 0; done < sources.size() && (done < needed || !is_past(compile_share));) {
      options_.report_progress("compiling", done, sources.size());
      const auto batch = std::span(sources).subspan(
          done, std::min(sources.size() - done, sources_per_core * ir::thread_count()));
      std::future<void> compiling = std::async(std::launch::async, [&] { device_.compile(batch); });
      while (unbound != picks.end() &&
             compiling.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
        bind(*unbound++);
      compiling.get();
      compiled_.insert(batch.begin(), batch.end());
      done += batch.size();
    }
    if (!sources.empty()) options_.report_progress("compiling", sources.size(), sources.size());
  }

  /// Drops a tactic that cannot run.
  bool bind(Pick pick) {
    if (std::isinf(choices_.estimate(pick.unit, pick.tactic))) return false;
    try {
      rig_->launch(pick);
      return true;
    } catch (const Unsupported& unsupported) {
      choices_.drop(pick, unsupported.what());
      return false;
    }
  }

  /// Compiles, loads and binds whatever is not yet. Returns false if a tactic was dropped.
  bool make_ready(std::vector<Pick> picks) {
    std::erase_if(picks, [&](Pick pick) { return rig_->is_bound(pick); });
    std::vector<std::string> sources;
    add_sources(picks, sources);
    if (!sources.empty()) device_.compile(sources);
    compiled_.insert(sources.begin(), sources.end());
    rig_->load_constants(picks);
    return std::ranges::count_if(picks, [&](Pick pick) { return !bind(pick); }) == 0;
  }

  void make_plan_ready() {
    while (!make_ready(choices_.picks())) {
    }
  }

  /// The units of a contest's group that are in use now, since earlier contests may have changed that.
  std::vector<int> units_now(const Contest& contest) const {
    std::vector<int> units = choices_.units_in_use();
    std::erase_if(units, [&](int unit) { return group_of(unit) != group_of(contest.units.front()); });
    return units;
  }

  /// Leaves the options that were compiled in time and that bind, with the chosen one first.
  void admit(Contest& contest) {
    const int unit = contest.units.front();
    std::erase_if(contest.options, [&](Option option) {
      std::vector<std::string> missing;
      add_sources(picks_of(contest, option), missing);
      if (!missing.empty()) return true;
      // If a part's tactic is dropped, splitting goes on with that part's next one.
      while (!std::isinf(choices_.estimate(unit, option))) {
        if (make_ready(picks_of(contest, option))) return false;
      }
      return true;
    });
    make_plan_ready();
    std::erase(contest.options, choices_.chosen(unit));
    contest.options.insert(contest.options.begin(), choices_.chosen(unit));
  }

  void discard_wrong_options(Contest& contest) {
    const int unit = contest.units.front();
    const Step& step = alternatives_.units[unit].step;
    const std::vector<WrongResult> wrong = find_wrong_results(*rig_, choices_, unit, contest.options);
    if (wrong.size() == contest.options.size()) {
      // Most likely the step itself overflows or cancels, and then no choice can help.
      options_.warn(
          diagnose(step, fmt::format("no tactic of step '{}' agrees with the reference on random inputs: {}",
                                     step.name, wrong.front().detail)));
      return;
    }
    for (const auto& [option, detail] : wrong) {
      options_.warn(diagnose(step, fmt::format("tactic '{}' of step '{}' is discarded for a wrong result: {}",
                                               choices_.name(unit, option), step.name, detail)));
      if (option != split) choices_.drop({unit, option}, "its result is wrong");
      std::erase(contest.options, option);
    }
    choices_.choose(unit, contest.options.front());
  }

  void hold(Contest contest, double seconds) {
    make_plan_ready();
    contest.units = units_now(contest);
    if (contest.units.empty()) return;
    const int unit = contest.units.front();
    admit(contest);
    // A part none of whose tactics binds has given way to its whole.
    if (units_now(contest).empty()) return;
    if (!finalists_.contains(group_of(unit))) discard_wrong_options(contest);

    const std::vector<Standing> standings = race(*rig_, choices_, unit, std::span(contest.options).subspan(1),
                                                 1000 * timing_share * seconds, [&] { return is_past(1); });
    for (const Standing& standing : standings) log(unit, standing);
    const auto winner = std::ranges::find_if(standings, &Standing::beats_incumbent);
    if (winner != standings.end()) choices_.choose(unit, winner->option);
    remember_choice(choices_, unit, device_.name(), options_);

    std::vector<Option> finalists{contest.options.front()};
    for (const Standing& standing : standings) {
      if (finalists.size() <= runners_up) finalists.push_back(standing.option);
    }
    finalists_[group_of(unit)] = std::move(finalists);
  }

  void log(int unit, const Standing& standing) const {
    if (!options_.on_trial) return;
    options_.on_trial({.step = alternatives_.units[unit].step.name,
                       .provider = choices_.provider(unit, standing.option),
                       .tactic = choices_.name(unit, standing.option),
                       .estimated_us = choices_.estimate(unit, standing.option),
                       .incumbent_estimated_us = choices_.estimate(unit, choices_.chosen(unit)),
                       .change_us = standing.change_us});
  }

  const ir::Graph& graph_;
  Choices& choices_;
  const Alternatives& alternatives_;
  std::span<const double> past_budgets_;
  Device& device_;
  const Options& options_;
  int turns_;
  Clock::time_point start_ = Clock::now();
  std::optional<Rig> rig_;
  std::set<std::string> compiled_;
  /// For each group that has had a contest, the options for its next one. Their results were checked.
  std::map<int, std::vector<Option>> finalists_;
};

}  // namespace

void tune(const ir::Graph& graph, Choices& choices, std::span<const double> past_budgets, Device& device,
          const Options& options) {
  Tuner(graph, choices, past_budgets, device, options).run();
}

}  // namespace netrun::backend
