#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backend/step.h"
#include "backend/tactic.h"

namespace netrun::backend {

/// All but the constants, in order.
std::vector<const ir::Node*> computed_nodes(const ir::Graph& region);

bool is_among(const std::vector<ir::Port>& ports, ir::ValueId value);
/// Whether a step can read the value without computing it, since it is an input or a constant.
bool is_in_memory(const ir::Graph& region, ir::ValueId value);

/// The node of a step that is a primitive, a branch, a loop or a stage, none of which fuses. Otherwise null.
const ir::Node* unfused_node(const Step& step);

/// Where the inputs of a step's only node lie: among the step's inputs, or among the tactic's constants.
class Operands {
 public:
  /// Constants are row-major, unless `layouts` has one for each input.
  Operands(const Step& step, const ir::Node& node, std::span<const ir::Layout> layouts = {});

  /// To be the first of `Tactic::constants`.
  const std::vector<Packing>& constants() const { return constants_; }
  /// One for each input of the node.
  std::vector<void*> addresses(const Bindings& bindings) const;
  /// `Tactic::updated_input`: a scatter and a store can write their output over their first input.
  int updatable_input() const;

 private:
  struct Source {
    bool is_constant = false;
    std::size_t position = 0;

    bool operator==(const Source&) const = default;
  };

  bool updates_ = false;
  std::vector<Source> sources_;
  std::vector<Packing> constants_;
};

}  // namespace netrun::backend
