#include "tests/random/generator/dice.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace netrun::testing::random {

double Dice::fraction() { return random_ ? static_cast<double>((*random_)() >> 11U) * 0x1p-53 : 0; }

int Dice::settle(double fresh, std::int64_t most) {
  const std::size_t next = throws_.size();
  const int outcome = next < record_.size() ? record_[next] : static_cast<int>(fresh);
  return throws_.emplace_back(std::min<std::int64_t>(outcome, std::max<std::int64_t>(most, 0)));
}

int Dice::between(std::int64_t low, std::int64_t high) {
  const auto outcomes = static_cast<double>(std::max(low, high) - low + 1);
  return static_cast<int>(low) + settle(fraction() * outcomes, high - low);
}

int Dice::size(std::int64_t low, std::int64_t high) {
  const auto least = static_cast<double>(low);
  const double ratio = static_cast<double>(std::max(low, high) + 1) / least;
  return static_cast<int>(low) + settle(least * std::pow(ratio, fraction()) - least, high - low);
}

bool Dice::chance(int percent) {
  return settle(100 * (1 - fraction()) <= percent && random_ ? 1 : 0, 1) == 1;
}

int Dice::weighted(std::span<const int> weights) {
  double rest = fraction() * std::reduce(weights.begin(), weights.end());
  int position = 0;
  while (position + 1 < std::ssize(weights) && rest >= weights[position]) rest -= weights[position++];
  return settle(position, std::ssize(weights) - 1);
}

}  // namespace netrun::testing::random
