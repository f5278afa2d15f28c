#pragma once

#include <vector>

#include "backend/cuda/target.h"
#include "backend/step.h"

// Each returns its tactics for a step, or none if the step is not its kind. None needs a driver.

namespace netrun::backend::cuda {

/// Generated kernels, for any region that inlines into one formula.
std::vector<Tactic> offer_formula(const Step& step, const Target& target);
/// Generated kernels for formulas that reduce each row and then map it, as a softmax or a norm does.
std::vector<Tactic> offer_rows(const Step& step, const Target& target);
/// Our wgmma kernels for convolution and matmul.
std::vector<Tactic> offer_hopper(const Step& step, const Target& target);
/// Our `mma` kernels for a depthwise convolution with its 1x1 neighbours, and for narrow products.
std::vector<Tactic> offer_chain(const Step& step, const Target& target);
/// Our wgmma kernel for attention, with the views around it.
std::vector<Tactic> offer_attention(const Step& step, const Target& target);
/// A layer norm, with the formulas before and after it.
std::vector<Tactic> offer_norm(const Step& step, const Target& target);
/// For a step that is one `ir::Primitive`, which is `node`.
std::vector<Tactic> offer_primitive(const Step& step, const ir::Node& node, const Target& target);
std::vector<Tactic> offer_cudnn(const Step& step, const Target& target);
std::vector<Tactic> offer_cudnn_attention(const Step& step, const Target& target);
std::vector<Tactic> offer_cublas(const Step& step, const Target& target);

}  // namespace netrun::backend::cuda
