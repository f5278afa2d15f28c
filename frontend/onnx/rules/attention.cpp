#include <algorithm>

#include "frontend/onnx/rules/arguments.h"
#include "frontend/onnx/rules/rules.h"

namespace netrun::onnx {
namespace {

/// [batch, heads, tokens, size], from that or from [batch, tokens, heads * size].
Value as_heads(Operation& op, std::size_t position, const std::string& count) {
  if (op.input(position).rank() == 3)
    return op.evaluate(call("split_heads", {op.input(position), op.integer(count)}));
  op.ignore(count);
  return input_of_rank(op, position, 4);
}

/// `y` in the form and type of the first input.
Code like_first(Operation& op, const Code& y) {
  return in_type(op, op.input(0).rank() == 3 ? call("merge_heads", {y}) : y, op.input(0).type());
}

/// Repeats each head of `x`, so that there are `count`.
Code shared_heads(const Value& x, const Extent& count) {
  if (x.shape()[1] == count) return x;
  if (x.shape()[1] == 0) throw Error("it has no heads");
  return call("repeat_interleave", {x, ir::floor_div(count, x.shape()[1]), 1});
}

Value after_past(Operation& op, std::size_t position, const Value& x) {
  return op.has_input(position) ? op.evaluate(call("concat", {list({op.input(position), x}), 2})) : x;
}

/// The input's mask, lengthened to `keys`, and closed wherever `allowed` is false.
Code mask_of(Operation& op, const Extent& keys, const Code& allowed) {
  if (!op.has_input(3)) return allowed;
  const Value given = op.input(3);
  const bool is_added = given.type() != Type::boolean;
  const Code closed = is_added ? -word("inf") : Code(false);
  Code mask = is_added && !is_float(given.type()) ? converted(given, Type::f32) : given;
  if (given.rank() > 0 && given.shape().back() != keys)
    mask = call("pad", {mask, list({0, keys - given.shape().back()}), named("value", closed)});
  return allowed.is_none() ? mask : call("where", {allowed, mask, closed});
}

/// What the causal flag, the window and the sequences' lengths allow; none if that is everything.
Code allowed_keys(Operation& op, const Extent& queries, const Extent& keys, const Extent& past, bool causal) {
  const std::int64_t before = op.integer("left_window_size", -1);
  const std::int64_t right = op.integer("right_window_size", -1);
  const std::int64_t after = causal ? 0 : right;
  const Value lengths = op.optional_input(6);
  Code allowed;
  if (before >= 0 || after >= 0) {
    allowed = call("window_mask", {queries, keys, lengths ? Code(lengths) - queries : past,
                                   named("before", before, -1), named("after", after, -1)});
  }
  if (!lengths) return allowed;
  const Code real = binary("<", call("arange", {keys}), call("reshape", {lengths, list({-1, 1, 1, 1})}));
  return allowed.is_none() ? real : binary("&", allowed, real);
}

Code attention(Operation& op) {
  op.ignore("softmax_precision");  // It is f32 at least.
  const Value q = as_heads(op, 0, "q_num_heads");
  const Value fresh = as_heads(op, 1, "kv_num_heads");
  const Value k = after_past(op, 4, fresh);
  const Value v = after_past(op, 5, as_heads(op, 2, "kv_num_heads"));
  const Extent& queries = q.shape()[2];
  const Extent& keys = k.shape()[2];
  const float cap = op.real("softcap", 0);
  const std::int64_t stage = op.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) throw Error("its qk_matmul_output_mode lies between 0 and 3");

  const bool is_whole = cap == 0 && !op.wants_output(3);
  const bool causal = op.flag("is_causal");
  // The library's causal flag aligns the last query with the last key.
  const bool uses_flag = causal && is_whole && fresh.shape()[2] == queries && !op.has_input(6);
  const Code allowed = allowed_keys(op, queries, keys, keys - fresh.shape()[2], causal && !uses_flag);
  Codes arguments{q,
                  shared_heads(k, q.shape()[1]),
                  shared_heads(v, q.shape()[1]),
                  named("mask", mask_of(op, keys, allowed)),
                  named("causal", uses_flag, false),
                  named("scale", op.has("scale") ? Code(op.real("scale")) : Code())};
  if (is_whole) return list({like_first(op, call("attention", std::move(arguments))), k, v});
  arguments.push_back(named("cap", cap, 0.0F));
  const std::vector<Value> stages = op.evaluate_list(call("attention_stages", std::move(arguments)));
  return list({like_first(op, stages[4]), k, v, converted(stages[stage], q.type())});
}

Code rotary_embedding(Operation& op) {
  const Value x = as_heads(op, 0, "num_heads");
  const Value cos = op.input(1);
  const std::int64_t width = op.integer("rotary_embedding_dim", 0);
  if (cos.rank() == 0 || 2 * cos.shape().back() != (width == 0 ? x.shape()[3] : width))
    throw Error("its tables need an entry for each pair that turns");
  return like_first(op, call("rotary", {x, cos, op.input(2), op.optional_input(3),
                                        named("interleaved", op.flag("interleaved"), false)}));
}

Code linear_attention(Operation& op) {
  op.ignore("chunk_size");
  const std::string rule = op.text("update_rule", "gated_delta");
  if (rule != (op.has_input(4)   ? (op.has_input(5) ? "gated_delta" : "gated")
               : op.has_input(5) ? "delta"
                                 : "linear"))
    throw Error("its inputs do not suit its update_rule");
  const std::int64_t key_heads = op.integer("kv_num_heads");
  const std::int64_t heads = op.integer("v_num_heads", 0) > 0 ? op.integer("v_num_heads") : key_heads;
  const auto split = [&](std::size_t position, std::int64_t count) {
    return op.has_input(position) ? op.evaluate(call("split_heads", {op.input(position), count})) : Value();
  };
  const Value q = split(0, op.integer("q_num_heads"));
  const Value k = split(1, key_heads);
  if (!q || !k) throw Error("it needs queries and keys");
  const bool shares_rate = op.has_input(5) && input_of_rank(op, 5, 3).shape()[2] == 1;
  const std::vector<Value> results = op.evaluate_list(
      call("linear_attention",
           {shared_heads(q, ir::maximum(q.shape()[1], heads)), shared_heads(k, heads), split(2, heads),
            named("state", op.optional_input(3)), named("decay", split(4, heads)),
            named("rate", split(5, shares_rate ? 1 : heads)), named("scale", op.real("scale", 0), 0.0F)}));
  return list({like_first(op, results[0]), results[1], results[2]});
}

Code causal_conv(Operation& op) {
  const bool is_gated =
      !translated(op, "activation", "none", {{"none", ""}, {"silu", "silu"}, {"swish", "silu"}}).is_none();
  const std::vector<Value> results =
      op.evaluate_list(call("causal_conv", {op.input(0), op.input(1), named("bias", op.optional_input(2)),
                                            named("state", op.optional_input(3)),
                                            named("dilation", op.integer("dilation", 1), 1)}));
  return list({is_gated ? call("silu", {results[0]}) : results[0], results[1]});
}

Code grouped_matmul(Operation& op) {
  const Code kernels = op.flag("transB") ? call("transpose", {op.input(1), Integers{0, 2, 1}}) : op.input(1);
  return call("grouped_matmul", {op.input(0), kernels, op.input(2), op.optional_input(3)});
}

}  // namespace

void add_attention_rules(Rules& rules) {
  rules["Attention"] = attention;
  rules["RotaryEmbedding"] = rotary_embedding;
  rules["LinearAttention"] = linear_attention;
  rules["CausalConvWithState"] = causal_conv;
  rules["GroupedMatMul"] = grouped_matmul;
}

}  // namespace netrun::onnx
