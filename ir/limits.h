#pragma once

#include <cstddef>
#include <cstdint>

// What a user's files can ask of netrun. Each limit is far above what a real model needs, and low enough that
// reaching it takes seconds and under 2 GB. docs/limits.md states them, and a test holds it to this file.

namespace netrun::limits {

// Files.

/// Of a script, a YAML or JSON file, a list of labels or the header of a safetensors file.
inline constexpr std::size_t text_bytes = 32'000'000;
/// A pipe cannot be mapped, so all of it is held in memory.
inline constexpr std::size_t pipe_bytes = 1'000'000'000;
inline constexpr std::int64_t pixels = 250'000'000;

// The text of a script.

/// In one file. The parser's tree takes several hundred bytes for each.
inline constexpr std::size_t tokens = 1'000'000;
/// In rules of the grammar. Parsing and evaluating recurse as deep, so this bounds the stack.
inline constexpr int nesting = 400;
/// Repeats count too, since a loop may fail in each round.
inline constexpr int errors = 1'000;

// Evaluating a script.

/// Statements and expressions inside one another, through calls and imports.
inline constexpr int call_depth = 600;
inline constexpr std::int64_t steps = 20'000'000;
inline constexpr int while_rounds = 10'000;
/// The bytes of a string, or the items of a list and of all the lists in it.
inline constexpr std::size_t length = 1'000'000;
inline constexpr int list_depth = 32;
/// In all the lists and strings that a script makes.
inline constexpr std::size_t items = 10'000'000;
/// Of one element's expression, which is walked recursively.
inline constexpr int formula_depth = 1'000;
/// The symbols and operations that an extent is written with. Each step may double them.
inline constexpr std::size_t extent_parts = 20'000;

// The network.

inline constexpr std::size_t operations = 200'000;
inline constexpr std::size_t axes = 64;
/// Of an input, an output or a random weight. Other tensors may be fused away, and never be stored.
inline constexpr std::int64_t tensor_bytes = 256'000'000'000;
/// Of a loop that the run decides. It bounds what a loop takes to record, and ends one that never would.
inline constexpr std::int64_t rounds = 100'000;
/// An ONNX model's functions and subgraphs within one another.
inline constexpr int function_depth = 64;
/// Of a tensor that the ONNX importer works out, beyond the elements that it is made from.
inline constexpr std::int64_t computed_elements = 20'000'000;

}  // namespace netrun::limits
