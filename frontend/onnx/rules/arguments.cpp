#include "frontend/onnx/rules/arguments.h"

#include <algorithm>
#include <numeric>

#include "frontend/onnx/names.h"
#include "frontend/onnx/rules/rules.h"

namespace netrun::onnx {

Code scalar_input(Operation& op, std::size_t position) {
  if (!op.has_input(position)) return {};
  const Value value = op.input(position);
  if (ir::volume(value.shape()) != 1) throw Error(fmt::format("its input {} must be a scalar", position));
  return literal_of(value).value_or(value.rank() == 0 ? Code(value) : call("reshape", {value, list({})}));
}

Extent extent_input(Operation& op, std::size_t position) {
  const Shape numbers = op.input_extents(position);
  if (numbers.size() != 1) throw Error(fmt::format("its input {} must be a scalar", position));
  return numbers[0];
}

Code translated(Operation& op, const std::string& name, const std::string& fallback,
                const std::map<std::string, std::string>& words) {
  const std::string given = op.text(name, fallback);
  const auto found = words.find(given);
  if (found == words.end()) op.refuse(fmt::format("{} = {}", name, printable(given)));
  return found->second.empty() ? Code() : onnx::quoted(found->second);
}

Code in_type(Operation& op, const Code& code, Type type) { return converted(op.evaluate(code), type); }

Integers axes_between(std::int64_t first, std::int64_t end) {
  Integers axes(std::max<std::int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Value input_of_rank(Operation& op, std::size_t position, std::int64_t rank) {
  const Value value = op.input(position);
  if (value.rank() != rank) throw Error(fmt::format("its input {} needs {} axes", position, rank));
  return value;
}

Integers per_axis(Operation& op, const char* name, std::int64_t fallback, std::size_t count) {
  const Integers numbers = op.integers(name, Integers(count, fallback));
  if (count == 0) throw Error("it has no spatial axis");
  if (numbers.size() != count) throw Error(fmt::format("its '{}' needs {} entries", name, count));
  return numbers;
}

}  // namespace netrun::onnx
