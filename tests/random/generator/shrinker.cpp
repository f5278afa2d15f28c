#include "tests/random/generator/shrinker.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>
#include <set>

namespace netrun::testing::random {
namespace {

using Lines = std::vector<std::string>;

class Shrinker {
 public:
  Shrinker(Recipe recipe, StillFails still_fails, int most_tries)
      : best_(std::move(recipe)), still_fails_(std::move(still_fails)), most_tries_(most_tries) {}

  Recipe run() && {
    for (bool shrank = true; shrank;) {
      shrank = false;
      for (std::size_t block = best_.blocks.size(); block-- > 0;) shrank |= drop(block);
      shrank |= lower([](Recipe& recipe) -> Throws& { return recipe.ending; });
      for (std::size_t block = best_.blocks.size(); block-- > 0;)
        shrank |= lower([block](Recipe& recipe) -> Throws& { return recipe.blocks[block]; });
      shrank |= lower([](Recipe& recipe) -> Throws& { return recipe.start; });
    }
    return std::move(best_);
  }

 private:
  bool accept(Recipe candidate) {
    const std::string script = write_script(candidate);
    if (script == write_script(best_) || std::ssize(tried_) >= most_tries_ || !tried_.insert(script).second ||
        !still_fails_(script))
      return false;
    best_ = std::move(candidate);
    return true;
  }

  bool drop(std::size_t block) {
    Recipe candidate = best_;
    candidate.blocks.erase(candidate.blocks.begin() + static_cast<std::ptrdiff_t>(block));
    return accept(std::move(candidate));
  }

  /// Tries each throw at 0 with all that follow it, at 0 alone, and at half.
  bool lower(const std::function<Throws&(Recipe&)>& part_of) {
    bool lowered = false;
    for (std::size_t i = 0; i < part_of(best_).size(); ++i) {
      const auto accept_at = [&](int outcome) {
        Recipe candidate = best_;
        part_of(candidate)[i] = outcome;
        return accept(std::move(candidate));
      };
      Recipe cut = best_;
      part_of(cut).resize(i);
      lowered |= accept(std::move(cut)) || accept_at(0) || accept_at(part_of(best_)[i] / 2);
    }
    return lowered;
  }

  Recipe best_;
  StillFails still_fails_;
  int most_tries_;
  std::set<std::string> tried_;
};

Lines lines_of(std::string_view script) {
  Lines lines;
  for (const auto line : std::views::split(script, '\n')) {
    if (!line.empty()) lines.emplace_back(line.begin(), line.end());
  }
  return lines;
}

std::string text_of(const Lines& lines) { return fmt::format("{}\n", fmt::join(lines, "\n")); }

}  // namespace

Recipe shrink(Recipe recipe, const StillFails& still_fails, int most_tries) {
  return Shrinker(std::move(recipe), still_fails, most_tries).run();
}

std::string shorten(const std::string& script, const StillFails& still_fails) {
  Lines lines = lines_of(script);
  const auto accept = [&](const Lines& candidate) {
    const bool fails = still_fails(text_of(candidate));
    if (fails) lines = candidate;
    return fails;
  };
  for (Lines head; head.size() < lines.size();) {
    head.push_back(lines[head.size()]);
    if (!head.back().starts_with('t')) continue;
    Lines ended = head;
    ended.back().insert(0, "output ");
    if (accept(ended)) break;
  }
  for (auto line = std::ssize(lines); line-- > 0;) {
    Lines others = lines;
    others.erase(others.begin() + line);
    accept(others);
  }
  return text_of(lines);
}

}  // namespace netrun::testing::random
