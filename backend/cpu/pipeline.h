#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "backend/cpu/clamped_tail.h"
#include "backend/cpu/onednn/primitive.h"
#include "backend/tactic.h"
#include "ir/calls.h"

namespace netrun::backend::cpu {

/// How `Pipeline::add_attention` reads keys.
inline ir::Layout keys_across() { return {.order = {0, 1, 3, 2}}; }

/// Builds a tactic that computes a region's nodes one after another. What passes between them lies in the
/// workspace, with narrow floats in f32, so that only the step's output is rounded.
class Pipeline {
 public:
  /// `region` must outlive it.
  explicit Pipeline(const ir::Graph& region);

  void add_formula(const ir::Node& node);
  /// `layout` is what the primitive reads and writes; other types and layouts are converted on the way.
  void add_call(const ir::Node& node, const Primitive& primitive, const ir::Layout& layout);
  /// The same with the formula after it, in place. False, and nothing is added, unless the tail's tensors are
  /// f32 in `layout`.
  bool add_call(const ir::Node& node, const Primitive& primitive, const ir::Layout& layout,
                const ClampedTail& tail);
  void add_attention(const ir::Attention& attention);

  /// Its estimate covers the formulas and conversions, but not the calls themselves.
  Tactic finish(std::string provider, std::string name) &&;

 private:
  /// Where a tensor lies during a run.
  struct Operand {
    enum class Place : std::uint8_t { input, output, constant, workspace };

    ir::Value value;
    Place place = Place::workspace;
    /// Among the bindings, or in bytes in the workspace.
    std::size_t position = 0;

    void* address(const Bindings& bindings) const;
  };
  using Stage = std::function<Launch(const Bindings&)>;

  Operand reserve(std::size_t bytes);
  Operand temporary(ir::Value value);
  Operand add_constant(Packing packing, ir::Value value);
  Operand operand(ir::ValueId id);
  /// The place of a node's result: its port, or else the workspace.
  Operand define(ir::ValueId id);
  Operand in_f32(const Operand& source, const ir::Layout& layout);
  /// As rows of f32 to add to scores of this shape, which repeat along the axes of extent 1.
  Operand added_mask(const Operand& mask, const ir::Shape& scores);
  Operand packed_weights(ir::ValueId id, const Primitive& primitive);

  void run_primitive(const ir::Node& node, const Primitive& primitive, const ir::Layout& layout,
                     const Operand& output);
  void compute(const ir::Formula& formula, const std::vector<Operand>& inputs, const Operand& output);
  void copy(const Operand& source, const Operand& target);

  const ir::Graph* region_;
  std::map<ir::ValueId, Operand> operands_;
  std::vector<Stage> stages_;
  std::vector<Packing> constants_;
  std::size_t workspace_ = 0;
  double cycles_ = 0;
};

}  // namespace netrun::backend::cpu
