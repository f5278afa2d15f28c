#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "ir/graph.h"

namespace netrun::backend::cpu {

/// oneDNN's code for one convolution or matmul, all in f32. A convolution's input and output have their
/// channels last, and a matmul's are row-major. The second operand is called the weights.
struct Primitive {
  using Run = std::function<void(const void* input, const void* weights, void* output, void* scratch)>;

  std::size_t scratch_bytes = 0;
  std::size_t weights_bytes = 0;
  /// Tells apart the ways in which `pack_weights` can arrange one tensor.
  std::string weights_recipe;
  /// The same as oneDNN describes it.
  std::shared_ptr<const void> weights_layout;
  /// From row-major f32 to what `Run` reads.
  std::function<void(const void* weights, void* packed)> pack_weights;
  /// Generates the code.
  std::function<Run()> instantiate;
};

/// The module's entry point. Leaves `primitive` empty if oneDNN has no fast code for the call. With `like`,
/// the same call at another size, it reads the weights as that one packs them.
extern "C" void netrun_find_primitive(const ir::Graph& graph, const ir::Node& call, const Primitive* like,
                                      std::optional<Primitive>& primitive);

}  // namespace netrun::backend::cpu
