#pragma once

#include <string>
#include <vector>

#include "backend/choices.h"

// What the tuner chose, kept on disk by the device's name and the group's key.

namespace netrun::backend {

/// Makes the choices that the cache has. Returns for each group the tuner's budget in seconds when it chose,
/// or 0 if it never did.
std::vector<double> recall_choices(Choices& choices, const std::string& device_name);

void remember_choice(const Choices& choices, int unit, double budget, const std::string& device_name);

}  // namespace netrun::backend
