#pragma once

#include "cli/arguments.h"

namespace netrun::cli {

/// `netrun import`.
void import_model(const Arguments& arguments);

}  // namespace netrun::cli
