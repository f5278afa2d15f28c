#include "backend/cpu/pipeline.h"

#include <netrun/error.h>

#include <algorithm>
#include <utility>

#include "backend/cpu/attention.h"
#include "backend/cpu/limits.h"
#include "backend/memory_plan.h"
#include "backend/packing.h"
#include "ir/evaluator.h"
#include "ir/passes/editing.h"

namespace netrun::backend::cpu {
namespace {

bool is_f32_in(const ir::Value& value, const ir::Layout& layout) {
  return value.type == Type::f32 && ir::same_storage(value.layout, layout, value.shape);
}

}  // namespace

void* Pipeline::Operand::address(const Bindings& bindings) const {
  switch (place) {
    case Place::input:
      return bindings.inputs[position];
    case Place::output:
      return bindings.outputs[position];
    case Place::constant:
      return bindings.constants[position];
    default:
      return static_cast<std::byte*>(bindings.workspace) + position;
  }
}

Pipeline::Pipeline(const ir::Graph& region) : region_(&region) {
  for (std::size_t i = 0; i < region.inputs.size(); ++i) {
    const ir::ValueId id = region.inputs[i].value;
    operands_[id] = {.value = region.values[id], .place = Operand::Place::input, .position = i};
  }
}

Pipeline::Operand Pipeline::reserve(std::size_t bytes) {
  return {.position = std::exchange(workspace_, workspace_ + align_block(bytes))};
}

Pipeline::Operand Pipeline::temporary(ir::Value value) {
  Operand result = reserve(storage_of(value).bytes);
  result.value = std::move(value);
  return result;
}

Pipeline::Operand Pipeline::add_constant(Packing packing, ir::Value value) {
  constants_.push_back(std::move(packing));
  return {.value = std::move(value), .place = Operand::Place::constant, .position = constants_.size() - 1};
}

Pipeline::Operand Pipeline::operand(ir::ValueId id) {
  if (const auto known = operands_.find(id); known != operands_.end()) return known->second;
  const Tensor& tensor = *ir::constant_of(*region_, id);
  return operands_[id] =
             add_constant(row_major(tensor), {.type = tensor.type(), .shape = region_->values[id].shape});
}

Pipeline::Operand Pipeline::define(ir::ValueId id) {
  ir::Value value = region_->values[id];
  const auto port = std::ranges::find(region_->outputs, id, &ir::Port::value);
  if (port != region_->outputs.end()) {
    const auto position = static_cast<std::size_t>(port - region_->outputs.begin());
    return operands_[id] = {.value = value, .place = Operand::Place::output, .position = position};
  }
  value.type = compute_type(value.type);
  return operands_[id] = temporary(value);
}

Pipeline::Operand Pipeline::in_f32(const Operand& source, const ir::Layout& layout) {
  if (is_f32_in(source.value, layout)) return source;
  Operand converted = temporary({.type = Type::f32, .shape = source.value.shape, .layout = layout});
  copy(source, converted);
  return converted;
}

Pipeline::Operand Pipeline::packed_weights(ir::ValueId id, const Primitive& primitive) {
  if (const Tensor* constant = ir::constant_of(*region_, id)) {
    const auto pack = [weights = *constant, primitive] {
      Tensor packed(Type::u8, {static_cast<std::int64_t>(primitive.weights_bytes)});
      primitive.pack_weights(weights.to(Type::f32).data(), packed.data());
      return packed;
    };
    return add_constant({.sources = {*constant}, .recipe = primitive.weights_recipe, .pack = pack}, {});
  }
  const Operand plain = in_f32(operand(id), {});
  Operand packed = reserve(primitive.weights_bytes);
  stages_.emplace_back([=](const Bindings& bindings) -> Launch {
    return std::bind_front(primitive.pack_weights, plain.address(bindings), packed.address(bindings));
  });
  return packed;
}

void Pipeline::compute(const ir::Formula& formula, const std::vector<Operand>& inputs,
                       const Operand& output) {
  std::vector<ir::Value> values;
  for (const Operand& input : inputs) values.push_back(input.value);
  const ir::CompiledFormula compiled(formula, std::move(values), output.value);
  cycles_ += compiled.cycles();
  stages_.emplace_back([=](const Bindings& bindings) -> Launch {
    std::vector<const void*> addresses;
    for (const Operand& input : inputs) addresses.push_back(input.address(bindings));
    return [compiled, addresses, target = output.address(bindings), fault = bindings.fault,
            code = bindings.fault_code] {
      try {
        compiled.run(addresses, target);
      } catch (const ir::IndexFault&) {
        // Later steps read what this one failed to write, so their faults are only echoes.
        if (*fault == 0) *fault = code;
      }
    };
  });
}

void Pipeline::copy(const Operand& source, const Operand& target) {
  const std::vector<ir::Symbol> indices = ir::make_indices(source.value.shape);
  const ir::Expr element = ir::read_at(0, source.value.type, indices);
  compute({.indices = indices, .body = ir::convert(element, target.value.type)}, {source}, target);
}

void Pipeline::add_formula(const ir::Node& node) {
  std::vector<Operand> inputs;
  for (const ir::ValueId id : node.inputs) inputs.push_back(operand(id));
  compute(*node.as<ir::Formula>(), inputs, define(node.outputs[0]));
}

void Pipeline::run_primitive(const ir::Node& node, const Primitive& primitive, const ir::Layout& layout,
                             const Operand& output) {
  const Operand input = in_f32(operand(node.inputs[0]), layout);
  const Operand weights = packed_weights(node.inputs[1], primitive);
  const Operand scratch = reserve(primitive.scratch_bytes);
  stages_.emplace_back([=](const Bindings& bindings) -> Launch {
    return std::bind_front(primitive.instantiate(), input.address(bindings), weights.address(bindings),
                           output.address(bindings), scratch.address(bindings));
  });
}

void Pipeline::add_call(const ir::Node& node, const Primitive& primitive, const ir::Layout& layout) {
  const Operand result = define(node.outputs[0]);
  const bool is_direct = is_f32_in(result.value, layout);
  const Operand output =
      is_direct ? result : temporary({.type = Type::f32, .shape = result.value.shape, .layout = layout});
  run_primitive(node, primitive, layout, output);
  if (!is_direct) copy(output, result);
}

bool Pipeline::add_call(const ir::Node& node, const Primitive& primitive, const ir::Layout& layout,
                        const ClampedTail& tail) {
  std::optional<Operand> residual;
  if (tail.sum.residual) residual = operand(region_->inputs[*tail.sum.residual].value);
  const ir::Value& result = region_->values[tail.sum.output];
  if (!is_f32_in(result, layout) || (residual && !is_f32_in(residual->value, layout))) return false;

  const std::int64_t channels =
      result.shape[layout.order.empty() ? result.shape.size() - 1 : layout.order.back()].value();
  const Tensor biases = tail.sum.bias.value_or(Tensor(Type::f32, {channels}));
  const Operand bias = add_constant(row_major(biases), {});
  const Operand output = define(tail.sum.output);
  const std::int64_t elements = ir::volume(result.shape).value();
  run_primitive(node, primitive, layout, output);
  stages_.emplace_back([=](const Bindings& bindings) -> Launch {
    return std::bind_front(
        clamp_rows,
        ClampedRows{.values = static_cast<float*>(output.address(bindings)),
                    .bias = static_cast<const float*>(bias.address(bindings)),
                    .residual = residual ? static_cast<const float*>(residual->address(bindings)) : nullptr,
                    .rows = elements / channels,
                    .channels = channels,
                    .low = tail.low,
                    .high = tail.high});
  });
  cycles_ += static_cast<double>(elements) / 2;
  return true;
}

Pipeline::Operand Pipeline::added_mask(const Operand& mask, const ir::Shape& scores) {
  const ir::Shape& own = mask.value.shape;
  ir::Shape shape = own;
  shape.insert(shape.begin(), scores.size() - own.size(), 1);
  shape.back() = scores.back();
  const std::vector<ir::Symbol> indices = ir::make_indices(shape);
  ir::Shape subscripts(indices.end() - std::ssize(own), indices.end());
  if (!own.empty() && own.back() == 1) subscripts.back() = 0;
  const ir::Expr entry = ir::read(0, mask.value.type, subscripts);
  Operand rows = temporary({.type = Type::f32, .shape = shape});
  compute({indices, entry->type == Type::boolean
                        ? ir::select(entry, ir::literal(0, Type::f32), ir::literal(-HUGE_VAL, Type::f32))
                        : ir::convert(entry, Type::f32)},
          {mask}, rows);
  return rows;
}

void Pipeline::add_attention(const ir::Attention& attention) {
  const Operand queries = in_f32(operand(attention.queries), {});
  const Operand keys = in_f32(operand(attention.keys), keys_across());
  const Operand values = in_f32(operand(attention.values), {});
  const std::vector<std::int64_t> extents = ir::values(queries.value.shape);
  DenseAttention sizes{.batch = extents[0],
                       .heads = extents[1],
                       .query_count = extents[2],
                       .key_count = keys.value.shape[2].value(),
                       .size = extents[3],
                       .value_size = values.value.shape[3].value(),
                       .causal = attention.causal,
                       .scale = static_cast<float>(attention.scale)};
  const ir::Shape scores{sizes.batch, sizes.heads, sizes.query_count, sizes.key_count};
  std::optional<Operand> mask;
  if (attention.mask) mask = added_mask(operand(*attention.mask), scores);
  for (std::size_t axis = 0; mask && axis < sizes.mask_strides.size(); ++axis) {
    if (mask->value.shape[axis] != 1) sizes.mask_strides[axis] = storage_of(mask->value).strides[axis];
  }
  const Operand result = define(attention.output);
  const Operand output =
      is_f32_in(result.value, {}) ? result : temporary({.type = Type::f32, .shape = result.value.shape});
  stages_.emplace_back([=](const Bindings& bindings) -> Launch {
    DenseAttention bound = sizes;
    bound.queries = static_cast<const float*>(queries.address(bindings));
    bound.keys = static_cast<const float*>(keys.address(bindings));
    bound.values = static_cast<const float*>(values.address(bindings));
    bound.mask = mask ? static_cast<const float*>(mask->address(bindings)) : nullptr;
    bound.output = static_cast<float*>(output.address(bindings));
    return std::bind_front(attend, bound);
  });
  if (!is_f32_in(result.value, {})) copy(output, result);
  constexpr double multiply_adds_per_cycle = 12;
  cycles_ += static_cast<double>(ir::volume(scores).value()) *
             (1 + (static_cast<double>(sizes.size + sizes.value_size) / multiply_adds_per_cycle));
}

Tactic Pipeline::finish(std::string provider, std::string name) && {
  const auto bind = [stages = std::move(stages_)](const Bindings& bindings, Stream&) -> Launch {
    std::vector<Launch> launches;
    for (const Stage& stage : stages) launches.push_back(stage(bindings));
    return in_turn(std::move(launches));
  };
  return {.provider = std::move(provider),
          .name = std::move(name),
          .estimated_us = processor_limits().launch_us + (cycles_ / cycles_per_us()),
          .workspace = workspace_,
          .constants = std::move(constants_),
          .bind = bind};
}

}  // namespace netrun::backend::cpu
