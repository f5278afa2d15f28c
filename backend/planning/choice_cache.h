#pragma once

#include <string>
#include <vector>

#include "backend/options.h"
#include "backend/planning/choices.h"

// What the tuner chose, kept in `Options::timing_cache` by the device's name and the group's key.

namespace netrun::backend {

/// Makes the choices that the cache has. Returns for each group the tuner's budget in seconds when it chose,
/// or 0 if it never did.
std::vector<double> recall_choices(Choices& choices, const std::string& device_name, const Options& options);

void remember_choice(const Choices& choices, int unit, const std::string& device_name,
                     const Options& options);

}  // namespace netrun::backend
