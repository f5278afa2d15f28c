#include "frontend/recorder.h"

#include <algorithm>

#include "frontend/operations/scalars.h"
#include "ir/analysis.h"
#include "ir/limits.h"
#include "ir/quantization.h"

namespace netrun::frontend {
namespace {

void reject_loose_indices(const ir::Expr& body, const std::vector<ir::Symbol>& indices) {
  std::set<ir::Symbol> used;
  std::set<ir::Symbol> bound(indices.begin(), indices.end());
  ir::visit(body, [&](const ir::Expr& node) {
    if (node->op == ir::Op::integer) used.merge(node->extent.symbols());
    bound.insert(node->indices.begin(), node->indices.end());
  });
  for (const ir::Symbol& symbol : used) {
    if (symbol.is_index() && !bound.contains(symbol)) fail(message::loose_index, symbol.name());
  }
}

/// Squares, powers and exponentials: what norms and softmax sum, and what overflows a narrow float first.
bool grows_fast(const ir::ExprNode& node) {
  if (node.op == ir::Op::multiply) return ir::same(node.arguments[0], node.arguments[1]);
  return node.op == ir::Op::power || node.op == ir::Op::exp;
}

ir::Attribute to_attribute(const Value& value, const std::string& parameter) {
  if (const auto* truth = value.as<bool>()) return *truth;
  if (const auto* extent = value.as<ir::Extent>()) return *extent;
  if (const auto* real = value.as<double>()) return *real;
  if (value.is<List>()) return as_shape(value, fmt::format("'{}'", parameter));
  return to_text(value);
}

}  // namespace

bool has_reads(const ir::Expr& expr) { return ir::has_op(expr, ir::Op::read); }

Recorder::Recorder(std::function<ir::Location()> where) : where_(std::move(where)) {}

TensorValue Recorder::add_input(ir::Port port, Type type, ir::Shape shape) {
  port.value = graph().add_value({.type = type, .shape = shape, .name = port.name});
  graph().inputs.push_back(port);
  drafts_.back().varying.insert(port.value);
  if (port.contents) drafts_.back().contents.emplace(port.value, *port.contents);
  return with_contents({port.value, type, std::move(shape)});
}

TensorValue Recorder::add_constant(Tensor tensor, std::string name, Origin origin) {
  const Type type = tensor.type();
  const ir::Shape shape = ir::to_shape(tensor.shape());
  const ir::ValueId id = add_node({ir::Constant{std::move(tensor)}}, {type, shape, std::move(name)});
  return with_contents({id, origin == Origin::weight ? compute_type(type) : type, shape, origin});
}

Scalar Recorder::read(const TensorValue& tensor, const std::vector<Scalar>& subscripts) {
  std::vector<ir::Expr> positions;
  int height = 0;
  bool gathers = false;
  for (const Scalar& subscript : subscripts) {
    positions.push_back(ir::convert(subscript.expr, Type::i64));
    height = std::max(height, subscript.height);
    gathers |= subscript.expr->op != ir::Op::integer && has_reads(subscript.expr);
  }
  // A table that a tensor looks things up in has met no float tensor.
  const TensorValue source = gathers && tensor.origin == Origin::weight ? stored(tensor) : tensor;
  const ir::Expr element =
      ir::read(source.id, graph().values[source.id].type, source.shape, std::move(positions));
  return {ir::convert(element, source.type), source.origin, height + 1};
}

Scalar Recorder::read_broadcast(const TensorValue& tensor, const std::vector<ir::Symbol>& indices) {
  const std::size_t skipped = indices.size() - tensor.shape.size();
  std::vector<Scalar> subscripts;
  for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    subscripts.push_back({ir::integer(tensor.shape[axis] == 1 ? ir::Extent(0) : indices[skipped + axis])});
  }
  return read(tensor, subscripts);
}

TensorValue Recorder::define(std::vector<ir::Symbol> indices, Scalar element) {
  if (element.origin == Origin::weight) {
    const std::vector<ir::ValueId> inputs = ir::operands_read(element.expr);
    const auto varies = [&](ir::ValueId id) { return drafts_.back().varying.contains(id); };
    if (std::any_of(inputs.begin(), inputs.end(), varies))
      element = {ir::convert(element.expr, default_float())};
  }
  const Type type = element.expr->type;
  const bool widen = should_widen(element.expr);
  ir::Shape shape = ir::shape_of(indices);
  const ir::ValueId id =
      add_formula(std::move(indices), widen ? ir::convert(element.expr, Type::f32) : element.expr);
  if (widen) drafts_.back().widened.insert(id);
  return with_contents(
      {id, type, std::move(shape), element.origin == Origin::weight ? Origin::weight : Origin::tensor});
}

bool Recorder::should_widen(const ir::Expr& body) {
  const bool in_definition = drafts_.size() > 1;
  if (in_definition || compute_type(body->type) == body->type || body->op == ir::Op::cast) return false;
  if (grows_fast(*body)) return true;
  const Draft& draft = drafts_.back();
  bool sums = false;
  bool reads_widened = false;
  bool reads_narrow = false;
  ir::visit(body, [&](const ir::Expr& node) {
    sums |= node->op == ir::Op::reduce_sum || node->op == ir::Op::reduce_prod;
    if (node->op != ir::Op::read || !is_float(node->type)) return;
    reads_widened |= draft.widened.contains(node->operand);
    reads_narrow |= !draft.widened.contains(node->operand) && draft.varying.contains(node->operand);
  });
  return sums || (reads_widened && !reads_narrow);
}

Value Recorder::map(const Values& operands, const std::function<Value(const Values&)>& function) {
  std::optional<ir::Shape> shape;
  for (const Value& operand : operands) {
    if (const auto* tensor = operand.as<TensorValue>())
      shape = shape ? broadcast(*shape, tensor->shape) : tensor->shape;
  }
  if (!shape) return function(operands);

  std::vector<ir::Symbol> indices = ir::make_indices(*shape);
  Values elements = operands;
  for (Value& element : elements) {
    if (const auto* tensor = element.as<TensorValue>()) element = read_broadcast(*tensor, indices);
  }
  Value result = function(elements);
  if (in_formula && indices.empty()) return result;
  return define(std::move(indices), as_scalar(result, "an element"));
}

TensorValue Recorder::as_tensor(const Value& value, std::string_view what) {
  if (const auto* tensor = value.as<TensorValue>()) return *tensor;
  if (!is_element(value)) fail_kind(what, "a tensor", value);
  return define({}, as_scalar(value, what));
}

Scalar Recorder::as_element(const Value& value, std::string_view what) {
  const TensorValue* tensor = value.as<TensorValue>();
  return tensor != nullptr && tensor->shape.empty() ? read(*tensor, {}) : as_scalar(value, what);
}

TensorValue Recorder::stored_as(const TensorValue& tensor, Type type) {
  const ir::Value source = graph().values[tensor.id];
  if (source.type == type) return with_contents({tensor.id, type, tensor.shape});
  auto& conversions = drafts_.back().conversions;
  auto found = conversions.find({tensor.id, type});
  if (found == conversions.end()) {
    std::vector<ir::Symbol> indices = ir::make_indices(tensor.shape);
    const ir::Expr element = ir::convert(read_broadcast(tensor, indices).expr, type);
    found = conversions.emplace(std::pair(tensor.id, type), add_formula(std::move(indices), element)).first;
    graph().values[found->second].name = source.name;
  }
  return with_contents({found->second, type, tensor.shape});
}

TensorValue Recorder::stored(const TensorValue& tensor) {
  return stored_as(tensor, tensor.origin == Origin::weight ? default_float() : tensor.type);
}

Value Recorder::covered(const Value& value) {
  if (!annotations.precision || in_library) return value;
  if (const auto* list = value.as<List>()) {
    Values items;
    for (const Value& item : list->items()) items.push_back(covered(item));
    return List(std::move(items));
  }
  const auto needs_conversion = [&](Type type, Origin origin) {
    return origin == Origin::tensor && is_float(type) && type != *annotations.precision;
  };
  if (const auto* tensor = value.as<TensorValue>();
      tensor != nullptr && needs_conversion(tensor->type, tensor->origin)) {
    return stored_as(*tensor, *annotations.precision);
  }
  if (const auto* scalar = value.as<Scalar>();
      scalar != nullptr && needs_conversion(scalar->expr->type, scalar->origin)) {
    return convert(value, *annotations.precision);
  }
  return value;
}

Value Recorder::call(const std::string& layer, const std::vector<std::string>& parameters,
                     const Values& arguments, const std::function<Value(const Values&)>& body) {
  ir::Call call{layer};
  ir::Node node;
  Values inner = arguments;
  for (std::size_t i = 0; i < inner.size(); ++i) {
    if (inner[i].is<TensorValue>() || inner[i].is<Scalar>()) {
      inner[i] = stored(as_tensor(inner[i], parameters[i]));
      node.inputs.push_back(inner[i].as<TensorValue>()->id);
    } else if (!inner[i].is<None>()) {
      call.attributes.emplace(parameters[i], to_attribute(inner[i], parameters[i]));
    }
  }

  drafts_.emplace_back();
  std::vector<TensorValue> results;
  try {
    for (std::size_t i = 0; i < inner.size(); ++i) {
      if (const auto* tensor = inner[i].as<TensorValue>())
        inner[i] = add_input({parameters[i]}, tensor->type, tensor->shape);
    }
    const Value returned = body(inner);
    for (const Value& item : returned.is<List>() ? returned.as<List>()->items() : Values{returned})
      results.push_back(stored(as_tensor(item, "the result")));
  } catch (...) {
    drafts_.pop_back();
    throw;
  }
  for (const TensorValue& result : results) graph().outputs.push_back({"result", result.id});
  call.definition = std::make_shared<const ir::Graph>(std::move(graph()));
  drafts_.pop_back();

  node.operation = std::move(call);
  const ir::ValueId first = results[0].id = add_node(std::move(node), {results[0].type, results[0].shape});
  for (TensorValue& result : std::span(results).subspan(1)) {
    result.id = graph().nodes.back().outputs.emplace_back(graph().add_value({result.type, result.shape}));
    if (drafts_.back().varying.contains(first)) drafts_.back().varying.insert(result.id);
  }
  return results.size() == 1 ? Value(results[0]) : List(Values(results.begin(), results.end()));
}

void Recorder::require(const ir::Expr& condition, const std::function<Failure()>& problem) {
  if (condition->op == ir::Op::literal) {
    if (condition->number == 0) throw problem();
    return;
  }
  std::vector<ir::Check>& checks = drafts_.front().graph.checks;
  const auto repeats = [&](const ir::Check& check) { return ir::same(check.condition, condition); };
  if (std::any_of(checks.begin(), checks.end(), repeats)) return;
  reject_loose_indices(condition, {});
  checks.push_back({condition, problem().message, where_()});
}

void Recorder::require_equal(const ir::Extent& a, const ir::Extent& b,
                             const std::function<Failure()>& problem) {
  if (a != b) require(ir::binary(ir::Op::equal, ir::integer(a), ir::integer(b)), problem);
}

void Recorder::require_extent(const ir::Extent& extent) {
  require(ir::binary(ir::Op::less_equal, ir::integer(0), ir::integer(extent)),
          [&] { return failure(message::negative_extent, ir::to_string(extent)); });
}

ir::Shape Recorder::broadcast(const ir::Shape& a, const ir::Shape& b) {
  const ir::Shape& shorter = a.size() < b.size() ? a : b;
  ir::Shape result = a.size() < b.size() ? b : a;
  for (std::size_t axis = 0; axis < shorter.size(); ++axis) {
    ir::Extent& extent = result[result.size() - shorter.size() + axis];
    if (shorter[axis] == 1) continue;
    if (extent != 1) {
      require_equal(extent, shorter[axis],
                    [&] { return failure(message::broadcast, ir::to_string(a), ir::to_string(b)); });
    }
    if (extent == 1 || shorter[axis].constant()) extent = shorter[axis];
  }
  return result;
}

void Recorder::name_values(ir::ValueId first, ir::ValueId end, const std::string& name) {
  for (ir::ValueId id = first; id < end; ++id) {
    if (graph().values[id].name.empty()) graph().values[id].name = name;
  }
}

TensorValue Recorder::with_contents(TensorValue tensor) const {
  const Contents& known = drafts_.back().contents;
  if (const auto found = known.find(tensor.id); found != known.end()) tensor.contents = found->second;
  return tensor;
}

ir::ValueId Recorder::add_node(ir::Node node, ir::Value output) {
  if (graph().nodes.size() >= limits::operations)
    fail(message::past_limit, "the network", limits::operations, "operations");
  check_axes(output.shape);
  for (const ir::Extent& extent : output.shape) require_extent(extent);
  ir::volume(output.shape);  // Throws if it overflows.
  Draft& draft = drafts_.back();
  const bool varies = std::any_of(node.inputs.begin(), node.inputs.end(),
                                  [&](ir::ValueId id) { return draft.varying.contains(id); });
  node.locations = {where_()};
  node.name = annotations.name;
  node.metadata = annotations.metadata;
  node.allows_tf32 =
      allows_tf32 && !annotations.precision && (drafts_.size() > 1 || node.as<ir::Call>() != nullptr);
  // Neither calibration nor `verify` sees a product inside another call's definition, so it stays in floats.
  if (const auto type = annotations.precision ? annotations.eight_bits : eight_bits;
      type && drafts_.size() == 1 && ir::is_product(node) && is_float(output.type))
    ir::set_permit(std::get<ir::Call>(node.operation), ir::Permit{*type, annotations.precision.has_value()});
  const ir::ValueId id = draft.graph.add_node(std::move(node), std::move(output));
  if (varies) draft.varying.insert(id);
  if (auto contents = find_contents(draft.graph, draft.graph.nodes.back(), draft.contents))
    draft.contents.emplace(id, std::move(*contents));
  return id;
}

ir::ValueId Recorder::add_formula(std::vector<ir::Symbol> indices, const ir::Expr& body) {
  reject_loose_indices(body, indices);
  std::vector<ir::ValueId> inputs = ir::operands_read(body);
  const ir::Expr numbered = ir::rewrite(body, [&](const ir::Expr& node) -> ir::Expr {
    if (node->op != ir::Op::read) return node;
    ir::ExprNode read = *node;
    read.operand = static_cast<int>(std::find(inputs.begin(), inputs.end(), node->operand) - inputs.begin());
    return std::make_shared<const ir::ExprNode>(std::move(read));
  });
  ir::Value output{body->type, ir::shape_of(indices)};
  return add_node({ir::Formula{std::move(indices), numbered}, std::move(inputs)}, std::move(output));
}

}  // namespace netrun::frontend
