#pragma once

#include <array>
#include <nlohmann/json.hpp>
#include <string_view>

// A graph is a CBOR map of tables, whose entries refer to earlier entries by position:
//
//   symbols    [name, min, max] for a dimension or [name, extent] for an index, in order of creation
//   sources    [path, text]
//   locations  [source, line, column, layer, caller], with null for what is missing
//   layers     [kind, arguments] for each use of a library layer
//   graphs     the definitions of calls and the bodies of branches and loops, and last the graph itself
//
// An extent is an integer or [offset, [coefficient, factor...]...], and a factor is a symbol's position or
// [kind, left, right]. An expression is a table of [op, type, arguments, detail] that ends with its root.
// Enumerations are stored by name. Add to the format with new keys, and keep reading the old ones.
namespace netrun::ir {

using Json = nlohmann::json;

inline constexpr int format_version = 1;
// In the order of `Factor::Kind`.
inline constexpr auto factor_kinds =
    std::to_array<std::string_view>({"symbol", "floor_div", "floor_mod", "minimum", "maximum"});

}  // namespace netrun::ir
