#pragma once

#include <netrun/checkpoint.h>

#include "cli/arguments.h"

// The commands that help with writing a script, and read no network.

namespace netrun::cli {

/// `netrun fmt`. False if a file has an error, or would change under `--check`.
bool format_scripts(const Arguments& arguments);

/// `netrun lsp`.
bool serve_on_standard_streams();

/// `netrun inspect` of a file of weights.
void list_weights(const Arguments& arguments);

void print_json(const std::vector<WeightInfo>& weights);

}  // namespace netrun::cli
