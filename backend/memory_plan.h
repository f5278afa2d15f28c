#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "backend/aliases.h"
#include "backend/step.h"

namespace netrun::backend {

/// Every block of an arena, and every packed constant, starts at a multiple of this.
inline constexpr std::size_t block_alignment = 1024;
/// Each allocation ends with this much spare memory, so that a tile may reach past the last tensor.
inline constexpr std::size_t allocation_slack = std::size_t{128} * 1024;

constexpr std::size_t align_block(std::size_t bytes) {
  return (bytes + block_alignment - 1) / block_alignment * block_alignment;
}

/// How a value with constant extents lies in memory, in TensorRT's terms.
struct Storage {
  std::vector<std::int64_t> strides;
  /// -1 if there is none.
  int vectorized_dim = -1;
  int components_per_element = 1;
  std::size_t bytes = 0;
};

Storage storage_of(const ir::Value& value);

/// Memory that is in use from time `first` to time `last`, both included.
struct Block {
  std::size_t bytes = 0;
  int first = 0;
  int last = 0;
};

struct Arena {
  /// One for each block.
  std::vector<std::size_t> offsets;
  std::size_t bytes = 0;
  /// The most that is in use at one time, which no arena can undercut.
  std::size_t peak_bytes = 0;
};

/// Blocks that are in use at the same time do not overlap.
Arena pack_blocks(std::span<const Block> blocks);

/// What one moment of a run touches.
struct Access {
  /// Read or written.
  std::vector<ir::ValueId> values;
  std::size_t workspace = 0;
  /// What it touches is kept for this many further moments.
  int linger = 0;
  /// An input, and an output that may take its memory over.
  std::optional<std::pair<ir::ValueId, ir::ValueId>> update;

  void add(const Step& step) {
    values.insert(values.end(), step.inputs.begin(), step.inputs.end());
    values.insert(values.end(), step.outputs.begin(), step.outputs.end());
  }
};

/// Where a value lies. Each input and output has a buffer of its own, and the rest share the arena.
struct Place {
  enum class Kind : std::uint8_t { nowhere, input, output, arena };

  Kind kind = Kind::nowhere;
  /// The port's position, or the offset in the arena.
  std::size_t position = 0;
};

struct MemoryPlan {
  /// By value. Constants, and values inside a step, lie nowhere.
  std::vector<Place> places;
  /// In the arena, for each access.
  std::vector<std::size_t> workspaces;
  std::size_t arena_bytes = 0;
  std::size_t peak_bytes = 0;
};

/// `graph` is lowered, and `accesses` are in the order of a run.
MemoryPlan plan_memory(const ir::Graph& graph, std::span<const Access> accesses);
/// The same with the result of `find_aliases`, for which the graph needs no nodes.
MemoryPlan plan_memory(const ir::Graph& graph, std::span<const Access> accesses, const Aliases& aliases);

}  // namespace netrun::backend
