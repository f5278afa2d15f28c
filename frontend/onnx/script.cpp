#include "frontend/onnx/script.h"

#include <algorithm>

namespace netrun::onnx {

Usage::Usage(const Script& script) {
  const auto mention = [&](const Value& value) {
    if (counts_[value]++ == 0) values_.push_back(value);
  };
  for (const Script::Port& output : script.outputs) mention(output.value);
  for (const Script::Assertion& assertion : script.assertions) mention(assertion.condition);
  const std::function<void(const Code&)> visit = [&](const Code& code) {
    if (code.value) mention(code.value);
    for (const ir::Symbol& symbol : code.extent.symbols()) {
      if (script.symbols.contains(symbol)) mention(script.symbols.at(symbol));
    }
    for (const Code& part : code.parts) visit(part);
  };
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows on the way.
  for (std::size_t next = 0; next < values_.size(); ++next) visit(values_[next]->code);
  std::ranges::sort(values_, {}, [](const Value& value) { return value->id; });
}

int Usage::count(const Value& value) const { return counts_.contains(value) ? counts_.at(value) : 0; }

}  // namespace netrun::onnx
