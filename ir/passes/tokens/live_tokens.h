#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ir/calls.h"

// Which tokens of a batch can reach an output, and which values are needed for those tokens alone.

namespace netrun::ir {

/// Where a value has its sentences and their tokens.
struct TokenAxes {
  std::size_t batch = 0;
  std::size_t token = 1;

  bool operator==(const TokenAxes&) const = default;
};

inline constexpr TokenAxes attention_axes{.batch = 0, .token = 2};

struct LiveTokens {
  /// A sentence and a token.
  std::vector<Symbol> indices;
  /// Open, over `indices`. A token matters if any of them holds. They read no value that is listed below.
  std::vector<Expr> conditions;
  /// The values that no other token's row of is needed, and whose nodes can work a row at a time.
  std::map<ValueId, TokenAxes> values;
};

/// An attention's mask as an open formula over [batch, key], if it is the same for all heads and queries.
std::optional<Formula> mask_by_key(const Graph& graph, const Attention& attention);

/// Looks at batches of the size that the first self-attention with such a mask has. Nothing unless some
/// attention is among the values.
std::optional<LiveTokens> find_live_tokens(const Graph& graph);

}  // namespace netrun::ir
