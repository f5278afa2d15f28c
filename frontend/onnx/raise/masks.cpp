#include <algorithm>

#include "frontend/onnx/raise/patterns.h"
#include "frontend/onnx/raise/ramps.h"

namespace netrun::onnx {
namespace {

constexpr int max_depth = 8;

/// Takes apart a boolean mask for scores of one shape.
class MaskReader {
 public:
  explicit MaskReader(const Shape& scores) : scores_(scores) {
    for (const Extent& extent : scores)
      at_.push_back(extent == 1 ? Extent(0) : ir::Symbol::index("i", extent));
  }

  bool is_causal = false;
  /// Each is `[batch, keys]`.
  Codes key_masks;

  /// Whether all of it was understood.
  bool read(const Value& mask) { return read(broadcast_element(mask, at_), 0); }

 private:
  bool read(const Element& element, int depth) {
    const auto [tensor, at] = origin_of(element);
    if (tensor == true) return true;
    if (!tensor.value || depth > max_depth) return false;
    if (const Codes* terms = match(tensor, "&"))
      return std::ranges::all_of(
          *terms, [&](const Code& term) { return read(broadcast_element(term, at), depth + 1); });
    if (tensor.value.constant() != nullptr) return read_constant(*tensor.value.constant(), at);
    if (const std::optional<Extent> margin = margin_of(opened(tensor), at)) {
      const bool looks_back = *margin == at_[2] + scores_[3] - scores_[2] - at_[3];
      is_causal |= looks_back;
      return looks_back || ir::provably_nonnegative(*margin);
    }
    const Shape shape{scores_[0], scores_[3]};
    const Shape& own = tensor.value.shape();
    if (ir::volume(own) != ir::volume(shape) ||
        at != ir::unravel(ir::ravel(Shape{at_[0], at_[3]}, shape), own))
      return false;
    key_masks.push_back(own == shape ? tensor : call("reshape", {tensor, shape}));
    return true;
  }

  /// For a comparison of positions, a number that is negative just where it fails.
  static std::optional<Extent> margin_of(const Code& code, const Shape& at) {
    const bool is_less = code.text == "<" || code.text == "<=";
    if (!is_less && code.text != ">" && code.text != ">=") return std::nullopt;
    const std::optional<Extent> small = ramp_value(broadcast_element(code.parts[is_less ? 0 : 1], at));
    const std::optional<Extent> large = ramp_value(broadcast_element(code.parts[is_less ? 1 : 0], at));
    if (!small || !large) return std::nullopt;
    return *large - *small - (code.text.ends_with('=') ? 0 : 1);
  }

  bool read_constant(const Tensor& tensor, const Shape& at) {
    const std::span elements = tensor.elements<std::uint8_t>();
    if (std::ranges::count(elements, 0) == 0) return true;
    const std::optional<std::int64_t> queries = scores_[2].constant();
    const std::optional<std::int64_t> keys = scores_[3].constant();
    if (!queries || !keys || at.size() < 2 || at.end()[-2] != at_[2] || at.back() != at_[3] ||
        tensor.shape().end()[-2] != queries || tensor.shape().back() != keys) {
      return false;
    }
    for (std::int64_t i = 0; i < tensor.size(); ++i) {
      if ((elements[i] != 0) != (i % *keys <= (i / *keys % *queries) + *keys - *queries)) return false;
    }
    return is_causal = true;
  }

  Shape scores_;
  Shape at_;
};

/// Calls of `attention` that share a mask, and their scores' shape if they share that too.
struct Readers {
  std::vector<Value> calls;
  std::optional<Shape> scores;
};

std::map<Value, Readers> find_readers(const Usage& usage) {
  std::map<Value, Readers> readers;
  for (const Value& value : usage.values()) {
    const Code& code = value->code;
    if (code.text != "attention" || !argument(code, "causal").is_none()) continue;
    const Value mask = argument(code, "mask").value;
    const Value keys = positional(code, 1).value;
    if (!mask || !keys) continue;
    const Shape scores{value.shape()[0], value.shape()[1], value.shape()[2], keys.shape()[2]};
    Readers& group = readers.try_emplace(mask, Readers{.scores = scores}).first->second;
    group.calls.push_back(value);
    if (group.scores != scores) group.scores.reset();
  }
  return readers;
}

void simplify(const Value& mask, const Readers& readers) {
  // A finite number in place of -inf lets a query that sees no key attend to all, so that mask stays a float.
  const Codes* choice = is_float(mask.type()) ? match(mask, "where") : nullptr;
  const bool is_finite =
      choice != nullptr && number_of((*choice)[1]) == 0 && number_of((*choice)[2]).value_or(0) < -1e30;
  const Value truths = is_finite ? (*choice)[0].value : mask;
  MaskReader reader(*readers.scores);
  if (!truths || truths.type() != Type::boolean || !reader.read(truths)) return;
  const Shape& scores = *readers.scores;
  const bool sees_a_key = reader.key_masks.empty() && ir::provably_nonnegative(scores[3] - scores[2]);
  if (is_finite && reader.is_causal && !sees_a_key) return;

  if (!reader.key_masks.empty()) {
    // A mask that cannot be taken apart is as simple as it gets.
    bool is_whole = false;
    for_each_value(reader.key_masks, [&](const Value& part) { is_whole |= part == mask; });
    if (is_whole) return;
    Code keep = reader.key_masks[0];
    for (const Code& other : std::span(reader.key_masks).subspan(1)) keep = binary("&", keep, other);
    keep = subscript(keep, {slice(), {}, {}});
    mask->code = is_finite ? call("where", {keep, (*choice)[1], (*choice)[2]}) : keep;
  }
  for (const Value& attention : readers.calls) {
    Codes& parts = attention->code.parts;
    if (reader.key_masks.empty()) std::erase(parts, named("mask", mask));
    if (reader.is_causal) parts.push_back(named("causal", true));
  }
}

}  // namespace

void simplify_masks(const Script& script) {
  const Usage usage(script);
  for (const auto& [mask, readers] : find_readers(usage)) {
    const bool can_change = mask->kind == Definition::Kind::computed || mask.constant() != nullptr;
    if (can_change && readers.scores && usage.count(mask) == std::ssize(readers.calls))
      simplify(mask, readers);
  }
}

}  // namespace netrun::onnx
