#include "frontend/operations/subscripts.h"

#include <algorithm>

#include "frontend/operations/builtins.h"
#include "frontend/operations/primitives.h"
#include "frontend/operations/scalars.h"
#include "frontend/weights.h"

namespace netrun::frontend {
namespace {

using ir::Extent;
using ir::Op;
using Kind = Subscript::Kind;

/// In parts.
constexpr std::size_t short_extent = 8;

ir::Expr at_most(const Extent& a, const Extent& b) {
  return ir::binary(Op::less_equal, ir::integer(a), ir::integer(b));
}

Extent from_start(Recorder& recorder, const Extent& index, const Extent& length) {
  if (index.constant()) return index.value() < 0 ? index + length : index;
  recorder.require(at_most(0, index), [&] { return failure(message::negative_bound, ir::to_string(index)); });
  return index;
}

Extent position(Recorder& recorder, const Extent& index, const Extent& length) {
  const auto problem = [&] {
    return failure(message::index_range, ir::to_string(index), ir::to_string(length));
  };
  // In a formula the read may be guarded, and the run checks it if it is reached.
  if (recorder.in_formula && !(index.constant() && length.constant())) {
    return index.constant() ? from_start(recorder, index, length) : index;
  }
  Extent result = from_start(recorder, index, length);
  recorder.require(at_most(0, result), problem);
  recorder.require(at_most(result + 1, length), problem);
  return result;
}

struct Range {
  Extent start;
  std::int64_t step = 1;
  Extent count;
};

/// As in Python, the ends of a slice are clamped.
Range resolve(Recorder& recorder, const Subscript& slice, const Extent& length) {
  const std::int64_t step = slice.step.is<None>() ? 1 : as_integer(slice.step, "a slice's step");
  if (step == 0) fail(message::zero_step);
  const Extent low = step > 0 ? 0 : -1;
  const Extent high = length + low;
  const auto end = [&](const Value& given, const Extent& fallback) {
    if (given.is<None>()) return fallback;
    if (is_count_from_data(given)) return ir::minimum(recorder.measure(given, length, /*clamps=*/true), high);
    return ir::maximum(low,
                       ir::minimum(from_start(recorder, as_extent(given, "a slice's end"), length), high));
  };
  const Extent start = end(slice.value, step > 0 ? low : high);
  const Extent stop = end(slice.stop, step > 0 ? high : low);
  if (step < 0) return {start, step, ir::maximum(0, ir::ceil_div(start - stop, -Extent(step)))};
  // A clamped start lets the pieces of an axis add up to it, but would double the length in each of many
  // slices.
  const Extent* given = slice.value.as<Extent>();
  const bool is_long = length.parts() > short_extent && given != nullptr && ir::provably_nonnegative(*given);
  return {start, step, ir::maximum(0, ir::ceil_div(stop - (is_long ? *given : start), step))};
}

Value subscript_list(Recorder& recorder, const Values& list, const Subscript& item) {
  const Extent length = static_cast<std::int64_t>(list.size());
  if (item.kind == Kind::value)
    return list[position(recorder, as_integer(item.value, "a list's index"), length).value()];
  for (const Value* end : {&item.value, &item.stop}) {
    if (!end->is<None>()) as_integer(*end, "the end of a list's slice");
  }
  const Range range = resolve(recorder, item, length);
  Values result;
  for (std::int64_t i = 0; i < range.count.value(); ++i)
    result.push_back(list[range.start.value() + i * range.step]);
  return List(std::move(result));
}

bool adds_axis(const Subscript& item) { return item.kind == Kind::value && item.value.is<None>(); }

bool picks(const Subscript& item) { return item.kind == Kind::value && !adds_axis(item); }

/// Spells out the slices that `...`, or the end of the subscripts, stands for.
std::vector<Subscript> complete(const TensorValue& tensor, std::vector<Subscript> items) {
  const auto is_ellipsis = [](const Subscript& item) { return item.kind == Kind::ellipsis; };
  const std::size_t ellipses = std::count_if(items.begin(), items.end(), is_ellipsis);
  if (ellipses > 1) fail(message::two_ellipses);
  const std::size_t given = items.size() - ellipses - std::count_if(items.begin(), items.end(), adds_axis);
  if (given > tensor.shape.size()) fail(message::subscript_count, given, describe(tensor));
  auto place = std::find_if(items.begin(), items.end(), is_ellipsis);
  if (place != items.end()) place = items.erase(place);
  items.insert(place, tensor.shape.size() - given, {Kind::slice});
  return items;
}

/// Whether nothing stands between the subscripts that pick. As in NumPy, even a `...` for no axes parts them.
bool picks_are_neighbours(const std::vector<Subscript>& items) {
  const auto first = std::find_if(items.begin(), items.end(), picks);
  return std::none_of(std::find_if_not(first, items.end(), picks), items.end(), picks);
}

/// A list of indices, at any depth, with the negative ones counted from the end.
Value positions(Recorder& recorder, const Value& index, const Extent& length) {
  if (const auto* extent = index.as<Extent>()) return position(recorder, *extent, length);
  if (!index.is<List>()) return index;
  Values items;
  for (const Value& item : index.as<List>()->items()) items.push_back(positions(recorder, item, length));
  return List(std::move(items));
}

void check_integer(const Value& index) {
  if (!is_numeric(index) || !is_integer(typing_of(index).type)) fail_kind("a subscript", "an integer", index);
}

/// As in NumPy, a mask stands for the positions of its true elements on as many axes as it has.
std::vector<Subscript> without_masks(Recorder& recorder, const std::vector<Subscript>& items) {
  std::vector<Subscript> result;
  for (const Subscript& item : items) {
    const TensorValue* mask = item.kind == Kind::value ? item.value.as<TensorValue>() : nullptr;
    if (mask == nullptr || mask->type != Type::boolean || mask->shape.empty()) {
      result.push_back(item);
      continue;
    }
    for (std::size_t axis = 0; Value& positions : true_positions(recorder, *mask))
      result.push_back({.value = std::move(positions), .mask_extent = mask->shape[axis++]});
  }
  return result;
}

/// Builds `x[...]` as a formula. Integer tensors among the subscripts broadcast together, and their axes
/// stand where they do if they are neighbours, otherwise first.
class Selection {
 public:
  Selection(Recorder& recorder, TensorValue tensor, std::vector<Subscript> items)
      : recorder_(recorder),
        tensor_(std::move(tensor)),
        neighbours_(picks_are_neighbours(items)),
        items_(complete(tensor_, std::move(items))) {
    ir::Shape gathered;
    auto length = tensor_.shape.begin();
    for (Subscript& item : items_) {
      if (adds_axis(item)) continue;
      const Extent& axis = *length++;
      if (!picks(item)) continue;
      recorder.require_equal(item.mask_extent.value_or(axis), axis, [&] {
        return failure(message::mask_extent, ir::to_string(item.mask_extent.value_or(0)),
                       ir::to_string(axis));
      });
      if (const auto* list = item.value.as<List>()) {
        item.value = make_tensor(recorder, positions(recorder, item.value, axis),
                                 list->items().empty() ? std::optional(Type::i64) : std::nullopt);
      }
      check_integer(item.value);
      if (const auto* index = item.value.as<TensorValue>())
        gathered = recorder.broadcast(gathered, index->shape);
    }
    gathered_ = ir::make_indices(gathered);
  }

  Value build() {
    const auto first = std::find_if(items_.begin(), items_.end(), picks);
    for (auto item = items_.begin(); item != items_.end(); ++item) {
      if (item == (neighbours_ ? first : items_.begin()))
        indices_.insert(indices_.end(), gathered_.begin(), gathered_.end());
      add(*item);
    }
    Scalar element = recorder_.read(tensor_, subscripts_);
    if (recorder_.in_formula && indices_.empty()) return element;
    const auto is_scalar = [](const Subscript& item) { return item.value.is<Scalar>(); };
    if (recorder_.in_formula && std::any_of(items_.begin(), items_.end(), is_scalar))
      fail(message::partial_read, describe(tensor_));
    return recorder_.covered(recorder_.define(indices_, element));
  }

 private:
  const ir::Symbol& new_axis(const Extent& extent) {
    return indices_.emplace_back(ir::Symbol::index(fmt::format("j{}", indices_.size()), extent));
  }

  void add(const Subscript& item) {
    if (adds_axis(item)) {
      new_axis(1);
      return;
    }
    const Extent& length = tensor_.shape[subscripts_.size()];
    if (item.kind == Kind::slice) {
      const Range range = resolve(recorder_, item, length);
      subscripts_.push_back({ir::integer(range.start + Extent(new_axis(range.count)) * range.step)});
    } else if (const auto* extent = item.value.as<Extent>()) {
      subscripts_.push_back({ir::integer(position(recorder_, *extent, length))});
    } else if (const auto* index = item.value.as<TensorValue>()) {
      subscripts_.push_back(recorder_.read_broadcast(*index, gathered_));
    } else {
      subscripts_.push_back(*item.value.as<Scalar>());
    }
  }

  Recorder& recorder_;
  TensorValue tensor_;
  bool neighbours_;
  std::vector<Subscript> items_;
  std::vector<ir::Symbol> gathered_;
  std::vector<ir::Symbol> indices_;
  std::vector<Scalar> subscripts_;
};

}  // namespace

Value subscript(Recorder& recorder, const Value& whole, const std::vector<Subscript>& items) {
  if (whole.is<Scalar>() && items.empty()) return whole;
  if (whole.is<TensorValue>() || whole.is<Scalar>())
    return Selection(recorder, recorder.as_tensor(whole, {}), without_masks(recorder, items)).build();
  if (!whole.is<List>() && !whole.is<Scope>())
    fail_kind("what is subscripted", "a tensor, a list or a weight scope", whole);
  if (items.size() != 1 || items[0].kind == Kind::ellipsis)
    fail(message::subscript_count, items.size(), describe(whole));
  if (const auto* list = whole.as<List>()) return subscript_list(recorder, list->items(), items[0]);
  const Value& key = items[0].value;
  if (items[0].kind == Kind::slice) fail_operands(":", {whole});
  return child_scope(*whole.as<Scope>(), key.is<std::string>()
                                             ? *key.as<std::string>()
                                             : std::to_string(as_integer(key, "a scope's number")));
}

}  // namespace netrun::frontend
