#pragma once

#include <optional>

#include "ir/calls.h"

// The calls that `pack_tokens` makes. A *packed* tensor keeps its [batch, tokens] axes, but they only number
// its rows: the first rows hold the tokens that matter, sentence after sentence, and the rest are *dead*.
// No output depends on a dead row, so a tactic may leave it unwritten.
//
// `starts` is i32[batch + 1]: the first row of each sentence, and then the number of live rows.

namespace netrun::ir {

/// "live_rows": a copy of x [batch, tokens, ...] with zeros in its dead rows. It tells the step that computes
/// x where it may stop.
struct LiveRows {
  ValueId input = -1;
  ValueId starts = -1;
  ValueId output = -1;
};

/// "packed_attention": attention within each sentence, on packed operands. A mask is [batch, 1, 1, tokens],
/// and packed too.
struct PackedAttention {
  Attention attention;
  ValueId starts = -1;
};

std::optional<LiveRows> as_live_rows(const Node& node);
std::optional<PackedAttention> as_packed_attention(const Graph& graph, const Node& node);

/// The dead rows are the end of a value's buffer, which has room for `capacity` rows.
struct DeadRows {
  ValueId starts = -1;
  Extent capacity;
};

/// For the result of either call, and for what is computed from it row by row without moving in memory.
std::optional<DeadRows> dead_rows_of(const Graph& graph, ValueId value);

}  // namespace netrun::ir
