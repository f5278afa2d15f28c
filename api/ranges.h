#pragma once

#include <netrun/options.h>

#include <functional>
#include <map>
#include <string>

#include "frontend/frontend.h"

// Ranges files name layers after their weights, and tensors after the layers that read them, since a script
// rebinds its own names.

namespace netrun::api {

/// A name for each product with constant weights and each average pool, by its position. None is used twice.
std::map<int, std::string> name_layers(const ir::Graph& graph);

/// The name of the tensor that a layer reads.
std::string input_name(const std::string& layer);

/// Compiles at the precision of the ranges file, unless `options` state one, and applies that file.
frontend::Compiled compile_with_ranges(
    const ScriptOptions& options, const std::function<frontend::Compiled(const ScriptOptions&)>& compile);

/// Throws an `Error` that names the tensors that 8-bit layers read, and that have no range.
void require_ranges(const ir::Graph& graph);

}  // namespace netrun::api
