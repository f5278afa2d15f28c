#pragma once

#include <map>
#include <optional>

#include "frontend/recorder.h"

namespace netrun::frontend {

inline bool is_callable(const Value& value) { return value.is<Layer>() || value.is<const Builtin*>(); }

/// One of the names that a script starts with, or null: a constant, a built-in layer or a layer of the
/// library. Those that begin with an underscore are for the library alone.
const Value* find_global(const std::string& name);

/// All of them. This parses the whole library.
const std::map<std::string, Value>& global_names();

const std::vector<Builtin>& builtins();

/// A tensor of a number, or of nested lists of numbers and extents.
TensorValue make_tensor(Recorder& recorder, const Value& elements, std::optional<Type> type);

}  // namespace netrun::frontend
