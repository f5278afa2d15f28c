#pragma once

#include "cli/arguments.h"

namespace netrun::cli {

/// Lets the importer see the sizes and the inputs that the command line gives.
void share_with_importer(Arguments& arguments);

/// `netrun import`.
void import_model(const Arguments& arguments);

}  // namespace netrun::cli
