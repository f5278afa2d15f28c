#pragma once

#include "cli/arguments.h"

namespace netrun::cli {

/// Carries out the command and prints its result. False if it was a check that failed.
bool execute(const Arguments& arguments);

}  // namespace netrun::cli
