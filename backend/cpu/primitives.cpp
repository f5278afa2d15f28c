#include "backend/cpu/primitives.h"

#include "backend/cpu/limits.h"
#include "backend/operands.h"
#include "ir/evaluator.h"
#include "ir/primitives.h"

namespace netrun::backend::cpu {
namespace {

std::vector<Tensor> views_of(const std::vector<ir::Value>& values, const std::vector<void*>& addresses,
                             const ir::Dims& dims) {
  std::vector<Tensor> views;
  for (const ir::Value& value : values) {
    const std::shared_ptr<std::byte> borrowed(std::shared_ptr<void>(),
                                              static_cast<std::byte*>(addresses[views.size()]));
    views.emplace_back(value.type, ir::values(value.shape, dims), borrowed);
  }
  return views;
}

}  // namespace

Tactic primitive_tactic(const Step& step, const ir::Node& node) {
  const ir::Primitive& primitive = *node.as<ir::Primitive>();
  const Operands operands(step, node);
  std::vector<ir::Value> inputs;
  std::vector<ir::Value> outputs;
  for (const ir::ValueId id : node.inputs) inputs.push_back(step.region.values[id]);
  for (const ir::ValueId id : node.outputs) outputs.push_back(step.region.values[id]);

  const auto bind = [=](const Bindings& bindings, Stream& /*stream*/) -> Launch {
    return [primitive, in = views_of(inputs, operands.addresses(bindings), bindings.dims),
            out = views_of(outputs, bindings.outputs, bindings.dims), fault = bindings.fault,
            code = bindings.fault_code] {
      try {
        ir::run_primitive(primitive, in, out);
      } catch (const ir::IndexFault&) {
        if (*fault == 0) *fault = code;
      }
    };
  };
  constexpr double elements_per_us = 200;
  return {.provider = "netrun",
          .name = "evaluator",
          .estimated_us = processor_limits().launch_us +
                          (static_cast<double>(ir::volume(inputs.back().shape).typical()) / elements_per_us),
          .updated_input = operands.updatable_input(),
          .constants = operands.constants(),
          .bind = bind,
          .is_general = true};
}

}  // namespace netrun::backend::cpu
