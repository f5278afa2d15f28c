#include "ir/plugin/shapes.h"

#include <fmt/format.h>
#include <netrun/error.h>

#include <algorithm>

namespace netrun::ir {
namespace {

Extent combine(std::int32_t operation, const Extent& a, const Extent& b) {
  switch (operation) {
    case netrun_sum:
      return a + b;
    case netrun_difference:
      return a - b;
    case netrun_product:
      return a * b;
    case netrun_floor_div:
      return floor_div(a, b);
    case netrun_minimum:
      return minimum(a, b);
    case netrun_maximum:
      return maximum(a, b);
    default:
      throw Error(fmt::format("there is no operation {} on extents", operation));
  }
}

Extent integer_field(const Fields& fields, const std::string& name) {
  const Extent* extent = fields.contains(name) ? std::get_if<Extent>(&fields.at(name)) : nullptr;
  if (extent == nullptr) throw Error(fmt::format("the call has no integer argument '{}'", name));
  return *extent;
}

}  // namespace

ShapeBuilder::ShapeBuilder(std::span<const Value> inputs, std::size_t output_count, const Fields& fields)
    : fields_(fields), input_shapes_(inputs.size()), outputs_(output_count) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    for (const Extent& extent : inputs[i].shape) {
      input_shapes_[i].push_back(static_cast<NetrunExtent>(extents_.size()));
      extents_.push_back(extent);
    }
    inputs_.push_back({static_cast<std::int32_t>(inputs[i].type),
                       static_cast<std::int32_t>(inputs[i].shape.size()), input_shapes_[i].data()});
  }
}

NetrunExtent ShapeBuilder::guarded(void* host, const std::function<Extent(ShapeBuilder&)>& make) {
  auto& builder = *static_cast<ShapeBuilder*>(host);
  Extent result;
  try {
    result = make(builder);
  } catch (const Error& error) {
    if (!builder.failure_) builder.failure_ = error.diagnostics().front().message;
  }
  builder.extents_.push_back(result);
  return static_cast<NetrunExtent>(builder.extents_.size() - 1);
}

NetrunShapes ShapeBuilder::interface() {
  NetrunShapes shapes{.host = this,
                      .inputs = inputs_.data(),
                      .input_count = static_cast<std::int32_t>(inputs_.size()),
                      .output_count = static_cast<std::int32_t>(outputs_.size())};
  shapes.constant = [](void* host, std::int64_t value) {
    return guarded(host, [&](ShapeBuilder&) { return value; });
  };
  shapes.field = [](void* host, const char* name) {
    return guarded(host, [&](ShapeBuilder& self) { return integer_field(self.fields_, name); });
  };
  shapes.apply = [](void* host, std::int32_t operation, NetrunExtent a, NetrunExtent b) {
    return guarded(host,
                   [&](ShapeBuilder& self) { return combine(operation, self.extent(a), self.extent(b)); });
  };
  shapes.value = [](void* host, NetrunExtent handle, std::int64_t* value) {
    const NetrunExtent valid = guarded(host, [&](ShapeBuilder& self) { return self.extent(handle); });
    const std::optional<std::int64_t> constant = static_cast<ShapeBuilder*>(host)->extent(valid).constant();
    if (constant) *value = *constant;
    return constant ? 1 : 0;
  };
  shapes.set_output = [](void* host, std::int32_t output, NetrunSignature signature) {
    guarded(host, [&](ShapeBuilder& self) {
      self.set_output(output, signature);
      return 0;
    });
  };
  return shapes;
}

const Extent& ShapeBuilder::extent(NetrunExtent handle) const {
  if (handle < 0 || handle >= std::ssize(extents_)) throw Error("an extent does not come from this call");
  return extents_[handle];
}

void ShapeBuilder::set_output(std::int32_t output, const NetrunSignature& signature) {
  if (output < 0 || output >= std::ssize(outputs_))
    throw Error(fmt::format("it sets output {}, but the script declares {}", output, outputs_.size()));
  if (signature.type < 0 || signature.type > netrun_bool) throw Error("an output's type is unknown");
  Value value{.type = static_cast<Type>(signature.type)};
  for (int axis = 0; axis < signature.rank; ++axis) value.shape.push_back(extent(signature.shape[axis]));
  outputs_[output] = std::move(value);
}

std::optional<std::string> ShapeBuilder::problem() const {
  if (failure_) return "failed in outputs: " + *failure_;
  const auto unset = std::ranges::find_if(outputs_, [](const auto& output) { return !output; });
  if (unset == outputs_.end()) return std::nullopt;
  return fmt::format("does not set output {}, which the script declares", unset - outputs_.begin());
}

std::vector<Value> ShapeBuilder::outputs() const {
  std::vector<Value> values;
  for (const std::optional<Value>& output : outputs_) values.push_back(output.value_or(Value{}));
  return values;
}

}  // namespace netrun::ir
