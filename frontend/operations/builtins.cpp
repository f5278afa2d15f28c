#include "frontend/operations/builtins.h"

#include <algorithm>

#include "frontend/operations/numbers.h"
#include "frontend/operations/operators.h"
#include "frontend/operations/primitives.h"
#include "frontend/operations/scalars.h"
#include "frontend/weights.h"
#include "ir/limits.h"

namespace netrun::frontend {
namespace {

using ir::Extent;
using ir::Op;

Extent count_of(std::size_t size) { return static_cast<std::int64_t>(size); }

// Lists and strings.

Value length(Recorder& /*recorder*/, const Values& in) {
  if (const auto* tensor = in[0].as<TensorValue>(); tensor != nullptr && !tensor->shape.empty())
    return tensor->shape[0];
  return count_of(as_list(in[0], "the argument of len").size());
}

Value range(Recorder& /*recorder*/, const Values& in) {
  const auto bound = [](const Value& value) {
    if (!truth_of(value) || (value.is<Extent>() && !number_of(value))) {
      fail(failure(message::wrong_value, "a range that makes a list", "known at build time", describe(value)),
           "a 'for' statement, a formula or 'arange' can run over a dimension");
    }
    return as_integer(value, "each argument of range");
  };
  const std::int64_t start = in[1].is<None>() ? 0 : bound(in[0]);
  const std::int64_t stop = bound(in[1].is<None>() ? in[0] : in[1]);
  const std::int64_t step = in[2].is<None>() ? 1 : bound(in[2]);
  if (step == 0) fail(message::zero_step);
  const std::int64_t count = ir::ceil_div(Extent(stop) - start, step).value();
  check_length(std::max<std::int64_t>(count, 0));
  Values items;
  for (std::int64_t i = 0; i < count; ++i) items.emplace_back(Extent(start + i * step));
  return List(std::move(items));
}

Value zip(Recorder& /*recorder*/, const Values& in) {
  std::size_t count = in.empty() ? 0 : limits::length;
  for (const Value& list : in) count = std::min(count, as_list(list, "each argument of zip").size());
  check_length(count * in.size());
  Values rows;
  for (std::size_t i = 0; i < count; ++i) {
    Values row;
    for (const Value& list : in) row.push_back(list.as<List>()->items()[i]);
    rows.emplace_back(List(std::move(row)));
  }
  return List(std::move(rows));
}

Value text(Recorder& /*recorder*/, const Values& in) {
  std::string result;
  for (const Value& value : in) {
    result += to_text(value);
    check_length(result.size());
  }
  return result;
}

Value letters(Recorder& /*recorder*/, const Values& in) {
  Values items;
  for (const char letter : as_string(in[0], as_string(in[1], "what")))
    items.emplace_back(std::string(1, letter));
  return List(std::move(items));
}

Value integer(Recorder& /*recorder*/, const Values& in) {
  if (in[0].is<Extent>() || in[0].is<TensorValue>()) return as_extent(in[0], "the argument of int");
  const std::optional<double> number = number_of(in[0]);
  if (!number) fail_kind("the argument of int", "a build-time number", in[0]);
  return Extent(to_integer(*number));
}

Value kind(Recorder& /*recorder*/, const Values& in) {
  if (in[0].is<TensorValue>() || in[0].is<Scalar>()) return std::string("tensor");
  if (in[0].is<List>()) return std::string("list");
  if (in[0].is<Extent>()) return std::string("integer");
  if (in[0].is<double>()) return std::string("float");
  if (in[0].is<Scope>()) return std::string("scope");
  return std::string(in[0].is<bool>() ? "boolean" : "other");
}

// Types.

Type settled(const Recorder& recorder, const Typing& typing) {
  return typing.origin == Origin::weight ? recorder.default_float() : typing.type;
}

/// The type in which the arguments meet, leaving out each `none`.
Value type_of(Recorder& recorder, const Values& in) {
  Values operands = in;
  std::erase_if(operands, [](const Value& value) { return value.is<None>(); });
  if (operands.empty()) fail_kind("the argument of type_of", "a tensor", None{});
  return settled(recorder, common_typing(recorder, operands));
}

Value product_type(Recorder& recorder, const Values& in) {
  const Value natural = type_of(recorder, in);
  const bool stated = recorder.precision || recorder.annotations.precision;
  return stated && is_float(*natural.as<Type>()) ? recorder.default_float() : natural;
}

Value cast_to(Recorder& recorder, const Values& in) {
  const Type type = as_type(in[1], "the second argument of cast");
  return recorder.map({in[0]}, [&](const Values& elements) { return cast(elements[0], type); });
}

Value convert_to(Recorder& recorder, const Values& in) {
  const Type type = as_type(in[1], "the type");
  if (const auto* tensor = in[0].as<TensorValue>()) return recorder.stored_as(*tensor, type);
  return in[0].is<None>() ? in[0] : convert(in[0], type);
}

Value where(Recorder& recorder, const Values& in) {
  if (typing_of(in[0]).type != Type::boolean) fail_kind("the condition of where", "boolean", in[0]);
  return recorder.map(in, [&](const Values& elements) -> Value {
    if (in[0].is<bool>() && number_of(elements[1]) && number_of(elements[2]))
      return elements[*in[0].as<bool>() ? 1 : 2];
    return choose(recorder, elements[0], elements[1], elements[2]);
  });
}

// Shapes.

Value shape(Recorder& /*recorder*/, const Values& in) {
  if (const auto* tensor = in[0].as<TensorValue>()) return to_list(tensor->shape);
  if (!is_element(in[0])) fail_kind("the argument", "a tensor", in[0]);
  return List({});
}

Value axis(Recorder& /*recorder*/, const Values& in) {
  const std::int64_t given = as_integer(in[0], "an axis");
  const std::int64_t rank = as_integer(in[1], "the rank");
  if (given < -rank || given >= rank) fail(message::axis_range, given, rank);
  return Extent(given < 0 ? given + rank : given);
}

Value reshape(Recorder& recorder, const Values& in) {
  TensorValue x = recorder.as_tensor(recorder.covered(in[0]), "the first argument of reshape");
  const ir::Shape wanted = as_shape(in[1], "the shape");
  const auto problem = [&] {
    return failure(message::reshape_size, ir::to_string(x.shape), ir::to_string(wanted));
  };
  ir::Shape shape = wanted;
  if (const auto open = std::find(shape.begin(), shape.end(), -1); open != shape.end()) {
    *open = 1;
    if (ir::volume(shape).bounds().max <= 0) throw problem();
    *open = ir::floor_div(ir::volume(x.shape), ir::volume(shape));
  }
  for (const Extent& extent : shape) recorder.require_extent(extent);
  recorder.require_equal(ir::volume(shape), ir::volume(x.shape), problem);
  if (shape == x.shape) return x;

  const std::vector<ir::Symbol> indices = ir::make_indices(shape);
  if (ir::volume(shape) == 0) return recorder.define(indices, {ir::literal(0, x.type), x.origin});
  std::vector<Scalar> subscripts;
  for (const Extent& position :
       ir::unravel(ir::ravel(std::vector<Extent>(indices.begin(), indices.end()), shape), x.shape)) {
    subscripts.push_back({ir::integer(position)});
  }
  return recorder.define(indices, recorder.read(x, subscripts));
}

Value tensor(Recorder& recorder, const Values& in) {
  return make_tensor(recorder, in[0],
                     in[1].is<None>() ? std::nullopt : std::optional(as_type(in[1], "the type")));
}

void flatten(const Value& value, const ir::Shape& shape, std::size_t depth, Values& elements) {
  const List* list = value.as<List>();
  if (list == nullptr ? depth != shape.size()
                      : depth == shape.size() || count_of(list->items().size()) != shape[depth]) {
    fail(message::ragged_list);
  }
  if (list == nullptr) {
    if (!is_element(value)) fail_kind("each element of a tensor", "a number", value);
    elements.push_back(value);
    return;
  }
  for (const Value& item : list->items()) flatten(item, shape, depth + 1, elements);
}

/// The element at `position`, by bisection.
ir::Expr pick(std::span<const Value> elements, Type type, const Extent& position) {
  if (elements.size() == 1) return cast(elements[0], type).expr;
  const std::size_t half = elements.size() / 2;
  return ir::select(ir::binary(Op::less, ir::integer(position), ir::integer(count_of(half))),
                    pick(elements.first(half), type, position),
                    pick(elements.subspan(half), type, position - count_of(half)));
}

/// Integers do not pass through f64, which cannot hold them all.
Tensor constant_tensor(const Values& elements, const ir::Shape& shape, Type type) {
  const bool integers =
      std::all_of(elements.begin(), elements.end(), [](const Value& value) { return value.is<Extent>(); });
  const Tensor exact(integers ? Type::i64 : Type::f64, ir::values(shape));
  for (std::size_t i = 0; i < elements.size(); ++i) {
    if (integers) {
      check_fits(elements[i], type);
      exact.elements<std::int64_t>()[i] = elements[i].as<Extent>()->value();
    } else {
      exact.elements<double>()[i] = number_of(elements[i]).value_or(0);
    }
  }
  return exact.to(type);
}

// Weights.

const Scope& as_scope(const Value& value) {
  if (!value.is<Scope>()) fail_kind("the argument", "a weight scope", value);
  return *value.as<Scope>();
}

Value param(Recorder& recorder, const Values& in) {
  const Scope& scope = as_scope(in[0]);
  return scope.weights->read(recorder, scope.path,
                             in[1].is<None>() ? std::nullopt : std::optional(as_shape(in[1], "the shape")));
}

Value has(Recorder& /*recorder*/, const Values& in) {
  return as_scope(in[0]).weights->has(as_scope(in[0]).path);
}

Builtin operation(Op op, std::vector<std::string> parameters) {
  const std::string name(ir::to_string(op));
  const std::size_t count = parameters.size();
  return {name, std::move(parameters), count,
          [=](Recorder& recorder, const Values& in) { return elementwise(recorder, op, name, in); }};
}

std::vector<Builtin> make_builtins() {
  std::vector<Builtin> all{
      {"len", {"list"}, 1, length},
      {"range", {"start", "stop", "step"}, 1, range},
      {"zip", {}, 0, zip},
      {"str", {}, 0, text},
      {"int", {"x"}, 1, integer},
      {"type_of", {}, 0, type_of},
      {"cast", {"x", "type"}, 2, cast_to},
      {"where", {"condition", "a", "b"}, 3, where},
      {"shape", {"x"}, 1, shape},
      {"reshape", {"x", "shape"}, 2, reshape},
      {"tensor", {"list", "type"}, 1, tensor},
      {"param", {"scope", "shape"}, 1, param},
      {"has", {"scope"}, 1, has},
      operation(Op::maximum, {"a", "b"}),
      operation(Op::minimum, {"a", "b"}),
      {"_kind", {"value"}, 1, kind},
      {"_letters", {"text", "what"}, 2, letters},
      {"_axis", {"axis", "rank"}, 2, axis},
      {"_convert", {"x", "type"}, 2, convert_to},
      {"_product_type", {}, 0, product_type},
      {"_is_float",
       {"type"},
       1,
       [](Recorder&, const Values& in) -> Value { return is_float(as_type(in[0], "the type")); }},
      {"_broadcast",
       {"a", "b"},
       2,
       [](Recorder& recorder, const Values& in) {
         return to_list(recorder.broadcast(as_shape(in[0], "a shape"), as_shape(in[1], "a shape")));
       }},
      {"_extents",
       {"list", "what"},
       2,
       [](Recorder&, const Values& in) { return to_list(as_shape(in[0], as_string(in[1], "what"))); }},
  };
  for (const Op op :
       {Op::abs, Op::sign, Op::exp, Op::log, Op::sqrt, Op::sin, Op::cos, Op::tan, Op::asin, Op::acos,
        Op::atan, Op::sinh, Op::cosh, Op::tanh, Op::erf, Op::floor, Op::ceil, Op::round}) {
    all.push_back(operation(op, {"x"}));
  }
  std::ranges::copy(primitive_builtins(), std::back_inserter(all));
  return all;
}

}  // namespace

const std::vector<Builtin>& builtins() {
  static const std::vector<Builtin> all = make_builtins();
  return all;
}

TensorValue make_tensor(Recorder& recorder, const Value& elements, std::optional<Type> type) {
  ir::Shape shape;
  for (const List* list = elements.as<List>(); list != nullptr;) {
    shape.push_back(count_of(list->items().size()));
    list = list->items().empty() ? nullptr : list->items()[0].as<List>();
  }
  check_length(ir::volume(shape).value());
  Values flat;
  flatten(elements, shape, 0, flat);
  if (!type) type = flat.empty() ? Type::f32 : settled(recorder, common_typing(recorder, flat));

  if (std::all_of(flat.begin(), flat.end(),
                  [](const Value& value) { return number_of(value).has_value(); })) {
    return recorder.add_constant(constant_tensor(flat, shape, *type), {}, Origin::tensor);
  }
  const std::vector<ir::Symbol> indices = ir::make_indices(shape);
  return recorder.define(
      indices, {pick(flat, *type, ir::ravel(std::vector<Extent>(indices.begin(), indices.end()), shape))});
}

}  // namespace netrun::frontend
