#include "frontend/onnx/script.h"

#include <algorithm>

namespace netrun::onnx {

Usage::Usage(const Script& script) {
  const auto mention = [&](const Value& value) {
    if (counts_[value]++ == 0) values_.push_back(value);
  };
  for (const Script::Port& output : script.outputs) mention(output.value);
  for (const Script::Assertion& assertion : script.assertions) mention(assertion.condition);
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows on the way.
  for (std::size_t next = 0; next < values_.size(); ++next) for_each_value(values_[next]->code, mention);
  std::ranges::sort(values_, {}, [](const Value& value) { return value->id; });
}

int Usage::count(const Value& value) const { return counts_.contains(value) ? counts_.at(value) : 0; }

}  // namespace netrun::onnx
