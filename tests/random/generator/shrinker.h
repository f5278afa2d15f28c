#pragma once

#include <functional>
#include <string>

#include "tests/random/generator/generator.h"

namespace netrun::testing::random {

using StillFails = std::function<bool(const std::string& script)>;

/// Drops blocks and lowers throws for as long as the script fails, trying `most_tries` scripts at most.
Recipe shrink(Recipe recipe, const StillFails& still_fails, int most_tries);

/// Ends a script at its first tensor that fails, and drops the lines that it can do without. Not all that it
/// tries is valid.
std::string shorten(const std::string& script, const StillFails& still_fails);

}  // namespace netrun::testing::random
