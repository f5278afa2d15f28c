#include "frontend/operations/primitives.h"

#include "frontend/operations/operators.h"
#include "frontend/operations/scalars.h"
#include "frontend/operations/subscripts.h"

namespace netrun::frontend {
namespace {

using Kind = ir::Primitive::Kind;

TensorValue operand(Recorder& recorder, const Value& value) {
  return recorder.stored(recorder.as_tensor(value, "the argument"));
}

bool flag(const Value& value, std::string_view name) {
  if (!value.is<bool>()) fail_kind(name, "true or false", value);
  return *value.as<bool>();
}

int axis_of(const Value& value) { return static_cast<int>(as_integer(value, "an axis")); }

std::optional<ir::Op> combine_of(const Value& name) {
  return name.is<None>() ? std::nullopt : ir::parse_op(as_string(name, "the operation"));
}

std::vector<TensorValue> record(Recorder& recorder, const ir::Primitive& primitive,
                                const std::vector<TensorValue>& inputs,
                                const std::vector<ir::Value>& outputs) {
  ir::Node node{.operation = primitive};
  for (const TensorValue& input : inputs) node.inputs.push_back(input.id);
  return recorder.add_operation(std::move(node), outputs);
}

Value as_value(const std::vector<TensorValue>& tensors) {
  return List(Values(tensors.begin(), tensors.end()));
}

Value sort(Recorder& recorder, const Values& in) {
  const TensorValue x = operand(recorder, in[0]);
  ir::Shape shape = x.shape;
  shape.back() = as_extent(in[1], "'k'");
  return as_value(record(recorder, {.kind = Kind::sort, .reverse = flag(in[2], "the order")}, {x},
                         {{x.type, shape}, {Type::i64, shape}}));
}

Value scan(Recorder& recorder, const Values& in) {
  const TensorValue x = operand(recorder, in[0]);
  const ir::Primitive primitive{.kind = Kind::scan,
                                .axis = axis_of(in[1]),
                                .combine = combine_of(in[2]),
                                .reverse = flag(in[4], "'reverse'"),
                                .exclusive = flag(in[3], "'exclusive'")};
  return record(recorder, primitive, {x}, {{x.type, x.shape}})[0];
}

Value scatter(Recorder& recorder, const Values& in) {
  const TensorValue x = operand(recorder, in[0]);
  const TensorValue index = recorder.stored_as(recorder.as_tensor(in[1], "the index"), Type::i64);
  const TensorValue updates = recorder.stored_as(recorder.as_tensor(in[2], "the values"), x.type);
  const ir::Primitive primitive{.kind = Kind::scatter,
                                .axis = axis_of(in[3]),
                                .combine = combine_of(in[4]),
                                .reverse = flag(in[5], "'wraps'")};
  return record(recorder, primitive, {x, index, updates}, {{x.type, x.shape}})[0];
}

std::vector<TensorValue> compact(Recorder& recorder, const TensorValue& mask, const ir::Extent& limit) {
  return record(recorder, {.kind = Kind::compaction}, {mask}, {{Type::i64, {limit}}, {Type::i64, {}}});
}

Value nms(Recorder& recorder, const Values& in) {
  std::vector<TensorValue> inputs;
  for (const Value& value : std::span(in).first(in[3].is<None>() ? 3 : 4))
    inputs.push_back(operand(recorder, value));
  for (const std::size_t i : {0, 2}) inputs[i] = recorder.stored_as(inputs[i], Type::f32);
  const ir::Extent groups = inputs[0].shape[0];
  return as_value(record(recorder, {.kind = Kind::nms}, inputs,
                         {{Type::i64, {groups, as_extent(in[4], "'limit'")}}, {Type::i64, {groups}}}));
}

Value extent(Recorder& recorder, const Values& in) {
  const ir::Extent limit = as_extent(in[1], "the limit of an extent");
  if (is_count_from_data(in[0])) return recorder.measure(in[0], limit, /*clamps=*/false);
  ir::Extent count = as_extent(in[0], "a count");
  recorder.require_extent(count);
  recorder.require(ir::binary(ir::Op::less_equal, ir::integer(count), ir::integer(limit)),
                   [&] { return failure(message::measure_limit, ir::to_string(limit)); });
  return count;
}

}  // namespace

std::vector<Builtin> primitive_builtins() {
  return {{"extent", {"count", "limit"}, 2, extent},
          {"_sort", {"x", "k", "descending"}, 3, sort},
          {"_scan", {"x", "axis", "op", "exclusive", "reverse"}, 5, scan},
          {"_scatter", {"x", "index", "updates", "axis", "op", "wraps"}, 6, scatter},
          {"_nms", {"boxes", "candidates", "iou", "classes", "limit"}, 5, nms},
          {"_compact", {"mask", "limit"}, 2, [](Recorder& recorder, const Values& in) {
             return as_value(compact(recorder, operand(recorder, in[0]), as_extent(in[1], "'limit'")));
           }}};
}

Values true_positions(Recorder& recorder, const TensorValue& mask) {
  const ir::Extent size = ir::volume(mask.shape);
  const Value flat = (*find_global("reshape")->as<const Builtin*>())->run(recorder, {mask, to_list({size})});
  const std::vector<TensorValue> found = compact(recorder, *flat.as<TensorValue>(), size);
  Value rest = subscript(recorder, found[0], {{.kind = Subscript::Kind::slice, .stop = found[1]}});
  Values positions(mask.shape.size());
  for (std::size_t axis = mask.shape.size() - 1; axis > 0; --axis) {
    const ir::Extent length = ir::maximum(mask.shape[axis], 1);
    positions[axis] = binary_operator(recorder, "%", rest, length);
    rest = binary_operator(recorder, "//", rest, length);
  }
  positions[0] = rest;
  return positions;
}

}  // namespace netrun::frontend
