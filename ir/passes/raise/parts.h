#pragma once

#include <optional>

#include "ir/passes/raise/expansion.h"

// The parts of `raise_calls`.

namespace netrun::ir {

/// A score that has this or less added to it, or put in its place, has no weight beside any real score.
inline constexpr double hiding_fill = -1e4;

/// Attention in open formulas. The operands are over [batch, head, token, column].
struct AttentionParts {
  Formula queries;
  Formula keys;
  Formula values;
  /// Over [batch, head, query, key], where any extent may be 1.
  std::optional<Formula> mask;
  bool causal = false;
  double scale = 1;
};

/// The attention that a matmul ends, by a softmax of another matmul. Its result is the matmul's, reshaped.
std::optional<AttentionParts> find_attention(const Graph& graph, const Expansion& expansion,
                                             const Node& matmul);

/// Takes causality out of the mask, makes it boolean if it only hides, and drops the axes that it repeats on.
/// Returns whether anything changed.
bool simplify_mask(const Graph& graph, const Expansion& expansion, AttentionParts& parts);

/// A layer norm in open formulas, all of one type.
struct NormParts {
  Formula input;
  std::optional<Formula> gain;
  std::optional<Formula> bias;
  double epsilon = 0;
};

/// The layer norm over the last axis that an open formula ends, but for a last cast.
std::optional<NormParts> find_layer_norm(const Graph& graph, const Expansion& expansion,
                                         const Formula& formula);

/// Calls as the library would make them, on values of `graph` in the order of the parts.
Call attention_call(const Graph& graph, const std::vector<ValueId>& inputs, bool causal, double scale);
Call layer_norm_call(const Graph& graph, const std::vector<ValueId>& inputs, const NormParts& parts);

}  // namespace netrun::ir
