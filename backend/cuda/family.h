#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "backend/dimensions.h"
#include "backend/tactic.h"

// Turns the tilings of one kernel template into tactics. A fixed step gets a tactic for each. A general step
// gets one, which holds a few tilings and takes the best for each shape by the cost model.
//
// A family describes one step. It has:
//   optional<Sized> at(dims)               the numbers of one shape; nothing if they are beyond the kernel
//   vector<Tiling> tilings(sized)          the promising ones, best first, with `name()` and `estimated_us`
//   optional<Tiling> refit(tiling, sized)  the same compiled kernel spread over another shape, if it can be
//   bool fits_all(tiling)                  whether it always can
//   string source(tiling)
//   Launch bind(sized, tiling, source, bindings, stream)
//   vector<Packing> constants

namespace netrun::backend::cuda {

template <class Family>
class Repertoire {
 public:
  using Sized = decltype(std::declval<Family>().at({}))::value_type;
  using Tiling = decltype(std::declval<Family>().tilings(std::declval<Sized>()))::value_type;

  /// Takes the best tiling of each sample that the ones before do not come close to.
  Repertoire(Family family, const std::vector<ir::Dims>& samples) : family_(std::move(family)) {
    std::optional<Tiling> fallback;
    for (const ir::Dims& dims : samples) {
      const std::optional<Sized> sized = family_.at(dims);
      const std::vector<Tiling> tilings = sized ? family_.tilings(*sized) : std::vector<Tiling>();
      for (const Tiling& tiling : tilings) {
        if (!fallback && family_.fits_all(tiling)) fallback = tiling;
      }
      if (tilings.empty() || entries_.size() >= most_entries) continue;
      const std::optional<Choice> known = choose(*sized);
      if (!known || known->tiling.estimated_us > tolerance * tilings.front().estimated_us)
        add(tilings.front());
    }
    if (fallback && !fits_all_) add(*fallback);
  }

  bool fits_all() const { return fits_all_; }
  const Family& family() const { return family_; }

  std::vector<std::string> sources() const {
    std::vector<std::string> sources;
    for (const Entry& entry : entries_) {
      if (std::ranges::count(sources, entry.source) == 0) sources.push_back(entry.source);
    }
    return sources;
  }

  /// The result refers to this object.
  Tactic tactic_at(const ir::Dims& dims) const {
    std::optional<Sized> sized = family_.at(dims);
    if (!sized) throw Unsupported("this size is beyond the kernel's limits");
    const Choice choice = choose(*sized).value();
    return {.name = choice.tiling.name(),
            .estimated_us = choice.tiling.estimated_us,
            .bind = [this, sized = *std::move(sized), choice](const Bindings& bindings, Stream& stream) {
              return family_.bind(sized, choice.tiling, *choice.source, bindings, stream);
            }};
  }

 private:
  /// Each costs compilation, and time whenever a shape is first seen.
  static constexpr std::size_t most_entries = 8;
  static constexpr double tolerance = 1.1;

  struct Entry {
    Tiling tiling;
    std::string source;
  };
  struct Choice {
    Tiling tiling;
    const std::string* source = nullptr;
  };

  void add(const Tiling& tiling) {
    entries_.push_back({tiling, family_.source(tiling)});
    fits_all_ = fits_all_ || family_.fits_all(tiling);
  }

  std::optional<Choice> choose(const Sized& sized) const {
    std::optional<Choice> best;
    for (const Entry& entry : entries_) {
      const std::optional<Tiling> tiling = family_.refit(entry.tiling, sized);
      if (tiling && (!best || tiling->estimated_us < best->tiling.estimated_us))
        best = {*tiling, &entry.source};
    }
    return best;
  }

  Family family_;
  std::vector<Entry> entries_;
  bool fits_all_ = false;
};

/// The typical shape of a general region, and others of its size class, evenly chosen: `most` in all.
inline std::vector<ir::Dims> samples_of(const ir::Graph& region, std::size_t most) {
  std::vector<ir::Dims> all = profiles_of(region);
  if (all.size() <= most) return all;
  std::vector<ir::Dims> some{all.front()};
  for (std::size_t i = 0; i + 1 < most; ++i) some.push_back(all[1 + i * (all.size() - 2) / (most - 2)]);
  return some;
}

/// `name` is that of the general tactic. A family whose search is slow asks for fewer samples, but 3 at
/// least.
template <class Family>
std::vector<Tactic> offer_family(const ir::Graph& region, const std::string& name, Family family,
                                 std::size_t most_samples = 24) {
  if (!region.dimensions.empty()) {
    const std::vector<ir::Dims> samples = samples_of(region, most_samples);
    if (!family.at(samples.front())) return {};
    const auto repertoire = std::make_shared<const Repertoire<Family>>(std::move(family), samples);
    if (!repertoire->fits_all()) return {};
    return {{.provider = "netrun",
             .name = name,
             .estimated_us = repertoire->tactic_at(samples.front()).estimated_us,
             .constants = repertoire->family().constants,
             .sources = repertoire->sources(),
             .is_general = true,
             .resize = [repertoire](const ir::Dims& dims) { return repertoire->tactic_at(dims); }}};
  }
  const auto shared = std::make_shared<const Family>(std::move(family));
  const auto sized =
      std::make_shared<const std::optional<typename Repertoire<Family>::Sized>>(shared->at({}));
  if (!*sized) return {};
  std::vector<Tactic> tactics;
  for (const auto& tiling : shared->tilings(**sized)) {
    tactics.push_back({.provider = "netrun",
                       .name = tiling.name(),
                       .estimated_us = tiling.estimated_us,
                       .constants = shared->constants,
                       .sources = {shared->source(tiling)},
                       .bind = [shared, sized, tiling](const Bindings& bindings, Stream& stream) {
                         return shared->bind(**sized, tiling, shared->source(tiling), bindings, stream);
                       }});
  }
  return tactics;
}

}  // namespace netrun::backend::cuda
