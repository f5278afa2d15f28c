#include "frontend/onnx/rules/rules.h"

namespace netrun::onnx {
namespace {

Rules make_rules() {
  Rules rules;
  add_elementwise_rules(rules);
  add_sequence_rules(rules);
  add_quantization_rules(rules);
  add_shape_rules(rules);
  add_subscript_rules(rules);
  add_window_rules(rules);
  add_product_rules(rules);
  add_norm_rules(rules);
  add_reduction_rules(rules);
  add_activation_rules(rules);
  add_indexing_rules(rules);
  add_picture_rules(rules);
  add_attention_rules(rules);
  add_recurrent_rules(rules);
  add_signal_rules(rules);
  add_fill_rules(rules);
  return rules;
}

}  // namespace

const Rules& all_rules() {
  static const Rules rules = make_rules();
  return rules;
}

}  // namespace netrun::onnx
