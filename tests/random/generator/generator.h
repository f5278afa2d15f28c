#pragma once

#include <string>
#include <vector>

#include "tests/random/generator/dice.h"

// Random networks. A script is written from a recipe, and every recipe gives a valid one.

namespace netrun::testing::random {

struct Recipe {
  /// About the most elements that a tensor has.
  std::int64_t most_elements = 0;
  /// For the declarations and the first input.
  Throws start;
  std::vector<Throws> blocks;
  /// For the last output.
  Throws ending;
};

Recipe random_recipe(std::uint64_t seed, std::int64_t most_elements);

std::string write_script(const Recipe& recipe);

}  // namespace netrun::testing::random
