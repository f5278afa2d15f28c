#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <random>
#include <span>
#include <vector>

namespace netrun::testing::random {

/// The throws that made one block of a script. 0 is always the simplest outcome.
using Throws = std::vector<int>;

/// Throws at random and keeps a record, or follows one. Any record will do: a number that is too large counts
/// as the largest, and a missing one as 0.
class Dice {
 public:
  Dice() = default;
  explicit Dice(std::uint64_t seed) : random_(seed) {}
  explicit Dice(Throws record) : record_(std::move(record)) {}

  /// Both ends included.
  int between(std::int64_t low, std::int64_t high);
  /// The same, with each doubling as likely as the next.
  int size(std::int64_t low, std::int64_t high);
  bool chance(int percent);
  /// A position. From a record, its weight may be 0.
  int weighted(std::span<const int> weights);

  template <class T>
  T one_of(std::initializer_list<T> options) {
    return options.begin()[between(0, std::ssize(options) - 1)];
  }

  const Throws& throws() const { return throws_; }

 private:
  double fraction();
  int settle(double fresh, std::int64_t most);

  std::optional<std::mt19937_64> random_;
  Throws record_;
  Throws throws_;
};

}  // namespace netrun::testing::random
