#pragma once

#include <nlohmann/json_fwd.hpp>

#include "tests/fuzz/harness.h"

namespace netrun::fuzz {

/// Changes, removes or repeats one value at any depth.
void mutate_json(nlohmann::json& root, Random& random);

}  // namespace netrun::fuzz
