#include "frontend/onnx/entries.h"

#include <algorithm>

#include "frontend/contents.h"
#include "frontend/onnx/matching.h"
#include "frontend/onnx/shape_arithmetic.h"

namespace netrun::onnx {
namespace {

using Values = std::vector<Value>;

/// Of the steps that are followed back from a list.
constexpr int max_depth = 32;

bool is_short(const Value& value) { return value && frontend::suits_shape_tensor(Type::i64, value.shape()); }

bool is_known(const Value& value) { return value.elements() || value.constant() != nullptr; }

bool is_call_of(const Code& code, std::initializer_list<std::string_view> layers) {
  return code.kind == Code::Kind::call && std::ranges::count(layers, code.text) > 0;
}

class Tracer {
 public:
  explicit Tracer(Builder& builder) : builder_(builder) {}

  /// In row-major order.
  const Values& entries(const Value& value, int depth) {
    if (const auto found = traced_.find(value); found != traced_.end()) return found->second;
    const Code code = depth < max_depth && !is_float(value.type()) ? opened(value) : Code();
    const bool moves = code.kind == Code::Kind::subscript ||
                       is_call_of(code, {"concat", "reshape", "flatten", "squeeze", "transpose", "take"});
    const bool maps = code.kind == Code::Kind::binary || code.kind == Code::Kind::unary ||
                      is_call_of(code, {"where", "cast", "maximum", "minimum", "trunc_div"});
    Values result = moves ? moved(code, depth + 1) : Values();
    for (std::int64_t i = std::ssize(result); i < ir::volume(value.shape()).value(); ++i) {
      const Value known = maps ? mapped(code, value, i, depth + 1) : Value();
      const Shape at = ir::unravel(i, value.shape());
      result.push_back(known ? known : builder_.evaluate(subscript(value, Codes(at.begin(), at.end()))));
    }
    return traced_[value] = std::move(result);
  }

 private:
  /// Finds where each entry comes from by running the code on their numbers. Empty if data decides that.
  Values moved(Code code, int depth) {
    Values sources;
    for (Code& part :
         code.text == "concat" ? std::span(code.parts[0].parts) : std::span(code.parts).first(1)) {
      if (!is_short(part.value)) return {};
      Shape numbers;
      for (const Value& entry : entries(part.value, depth)) {
        numbers.emplace_back(std::ssize(sources));
        sources.push_back(entry);
      }
      part = call("reshape", {call("tensor", {numbers, Type::i64}), part.value.shape()});
    }
    Values result;
    for (const Extent& number : builder_.evaluate(code).elements().value_or(Shape())) {
      if (!number.constant()) return {};
      result.push_back(sources.at(number.value()));
    }
    return result;
  }

  /// An entry of the `result` of elementwise code, if it is known.
  Value mapped(Code code, const Value& result, std::int64_t position, int depth) {
    for (Code& part : code.parts) {
      if (part.kind == Code::Kind::word) continue;
      const Value operand = builder_.evaluate(part);
      const bool is_single = ir::volume(operand.shape()) == 1;
      if (!is_single && operand.shape() != result.shape()) return {};
      const Value entry = entries(operand, depth)[is_single ? 0 : position];
      if (!is_known(entry)) return {};
      part = entry;
    }
    const Codes& parts = code.parts;
    std::optional<Code> decided;
    if (code.text == "where") decided = choose_extents(parts[0].value, parts[1].value, parts[2].value);
    if (code.text == "==" || code.text == "<" || code.text == "<=" || code.text == ">" || code.text == ">=")
      decided = compare_extents(code.text, parts[0].value, parts[1].value);
    const Value entry = builder_.evaluate(decided.value_or(code));
    return is_known(entry) && entry.type() == result.type() ? entry : Value();
  }

  Builder& builder_;
  std::map<Value, Values> traced_;
};

}  // namespace

Values entries_of(Builder& builder, const Value& value) { return Tracer(builder).entries(value, 0); }

}  // namespace netrun::onnx
