#pragma once

#include <fmt/format.h>
#include <netrun/error.h>

#include <functional>
#include <map>
#include <string>

#include "frontend/onnx/operation.h"

namespace netrun::onnx {

/// Says what one node computes, in the library's terms. For several outputs, it gives a `list` or calls a
/// layer that gives one. It works out no shapes and folds no constants, since the code is evaluated at once.
using Rule = std::function<Code(Operation& op)>;
/// By operator, which outside the standard domain is written `domain.Operator`. One that has no rule, or
/// whose rule refuses, is expanded if the standard defines it as a function of others.
using Rules = std::map<std::string, Rule>;

const Rules& all_rules();

void add_elementwise_rules(Rules& rules);
void add_sequence_rules(Rules& rules);
void add_quantization_rules(Rules& rules);
void add_shape_rules(Rules& rules);
void add_subscript_rules(Rules& rules);
void add_window_rules(Rules& rules);
void add_product_rules(Rules& rules);
void add_norm_rules(Rules& rules);
void add_reduction_rules(Rules& rules);
void add_activation_rules(Rules& rules);
void add_indexing_rules(Rules& rules);
void add_picture_rules(Rules& rules);
void add_attention_rules(Rules& rules);
void add_recurrent_rules(Rules& rules);
void add_signal_rules(Rules& rules);
void add_fill_rules(Rules& rules);

}  // namespace netrun::onnx
