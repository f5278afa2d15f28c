// The builder's part in branches, loops and extents that depend on data.

#include <algorithm>

#include "frontend/onnx/builder.h"
#include "frontend/onnx/entries.h"
#include "frontend/onnx/operation.h"
#include "frontend/onnx/text.h"

namespace netrun::onnx {
namespace {

using Kind = Definition::Kind;

/// The setting's default. Outputs get room for it, so it is far below the limit of a dimension.
constexpr std::int64_t default_limit = 4096;

}  // namespace

Shape Builder::measure(const Value& value) {
  if (value.elements()) return *value.elements();
  if (value.rank() > 1 || !frontend::suits_shape_tensor(value.type(), value.shape()))
    Operation::refuse("extents that are not a short list of integers");
  Shape extents;
  for (const Value& entry : entries_of(*this, value)) {
    if (entry.elements()) {
      extents.push_back(entry.elements()->front());
      continue;
    }
    const Code code = call("extent", {entry, limit()});
    const std::string text = to_text(code);
    if (!measures_.contains(text)) measures_[text] = add_symbol(Kind::extent, code, {0, open_limit});
    extents.push_back(measures_.at(text));
  }
  return extents;
}

Extent Builder::limit() {
  if (!limit_) limit_ = add_symbol(Kind::setting, default_limit, {0, open_limit});
  return *limit_;
}

Extent Builder::add_symbol(Kind kind, Code code, ir::Interval range) {
  const Value value = define({.kind = kind, .code = std::move(code)});
  const Extent symbol = dimension(temporary_name(value), range);
  for (const ir::Symbol& only : symbol.symbols()) script_.symbols.emplace(only, value);
  return symbol;
}

void Builder::rename_axes(const Value& value, const std::map<std::size_t, ir::Interval>& axes) {
  if (axes.empty()) return;
  for (const auto& [axis, range] : axes) {
    value->shape[axis] = add_symbol(Kind::extent, subscript(call("shape", {value}), {axis}),
                                    {std::max<std::int64_t>(range.min, 0), range.max});
  }
  bind_unknown(value);
}

void Builder::rename_measured_axes(const Value& value) {
  const auto is_measured = [](const ir::Symbol& symbol) { return symbol.name().starts_with('#'); };
  std::map<std::size_t, ir::Interval> axes;
  for (std::size_t axis = 0; axis < value.shape().size(); ++axis) {
    const Extent& extent = value.shape()[axis];
    if (std::ranges::any_of(extent.symbols(), is_measured)) axes[axis] = extent.bounds();
  }
  rename_axes(value, axes);
}

int Builder::in_new_region(const std::function<void()>& action) {
  // What a body computes is not there outside it, and what it requires holds only if it runs.
  const std::size_t checks = session_.recorder().graph().checks.size();
  const auto restore = [this, checks, region = region_, known = known_, measures = measures_] {
    session_.recorder().graph().checks.resize(checks);
    std::tie(region_, known_, measures_) = std::tie(region, known, measures);
  };
  const int region = region_ = ++region_count_;
  try {
    action();
  } catch (...) {
    restore();
    throw;
  }
  restore();
  return region;
}

Value Builder::variable(Type type, Shape shape) {
  const Value value = define({.kind = Kind::variable, .type = type, .shape = std::move(shape)});
  bind_unknown(value);
  return value;
}

void Builder::add_control(Control control) {
  const Value whole =
      define({.kind = Kind::control, .code = mentions_of(control), .control = std::move(control)});
  if (whole->control->counter) whole->items.push_back(whole->control->counter);
  for (const Assignment& result : whole->control->bodies[0].results)
    std::ranges::copy(result.targets, std::back_inserter(whole->items));
  for (const Value& variable : whole->items) variable->code = whole;
}

Value Builder::stack(const Value& rows, const std::optional<Extent>& count) {
  const Value value = define({.code = call("stack", {rows}), .type = rows.type(), .shape = rows.shape()});
  value->shape.insert(value->shape.begin(), count.value_or(0));
  count ? bind_unknown(value) : rename_axes(value, {{0, {0, open_limit}}});
  return value;
}

bool Builder::holds_outside(const Shape& shape, int region) const {
  return std::ranges::none_of(script_.symbols, [&](const auto& entry) {
    const auto uses_symbol = [&](const Extent& extent) { return extent.uses(entry.first); };
    return entry.second->region >= region && std::ranges::any_of(shape, uses_symbol);
  });
}

}  // namespace netrun::onnx
