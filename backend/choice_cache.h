#pragma once

#include <string>
#include <vector>

#include "backend/choices.h"

// What the tuner chose, kept on disk by the device's name and the group's key. An effort is how many
// candidates the tuner was allowed; 0 marks a choice that it had no time to finish.

namespace netrun::backend {

/// Makes the choices that the cache has, and returns each group's effort, which is 0 if it has none.
std::vector<int> recall_choices(Choices& choices, const std::string& device_name);

void remember_choice(const Choices& choices, int unit, int effort, const std::string& device_name);

}  // namespace netrun::backend
