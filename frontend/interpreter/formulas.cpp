#include <algorithm>

#include "frontend/interpreter/interpreter.h"
#include "frontend/operations/scalars.h"

namespace netrun::frontend {
namespace {

using syntax::Expression;
using Kind = Expression::Kind;

// NOLINTBEGIN(bugprone-return-const-ref-from-parameter): the syntax tree outlives the evaluation.
const Expression& unstarred(const Expression& item) {
  return item.kind == Kind::star ? item.children[0] : item;
}
// NOLINTEND(bugprone-return-const-ref-from-parameter)

bool is_index_value(const Value& value) { return value.is<Scalar>() && !has_reads(value.as<Scalar>()->expr); }

/// The axes of `shape` that the subscript at `place` stands for, if that can be told without evaluating.
std::optional<ir::Shape> axes_at(std::span<const Expression> items, std::size_t place,
                                 const ir::Shape& shape) {
  const auto has_open_length = [](const Expression& item) {
    return item.kind == Kind::star || item.kind == Kind::ellipsis;
  };
  const bool known_before = std::none_of(items.begin(), items.begin() + place, has_open_length);
  const bool known_after = std::none_of(items.begin() + place + 1, items.end(), has_open_length);
  const std::size_t after = items.size() - place - 1;
  if (items[place].kind == Kind::star) {
    if (!known_before || !known_after || place + after > shape.size()) return std::nullopt;
    return ir::Shape(shape.begin() + place, shape.end() - after);
  }
  if (known_before && place < shape.size()) return ir::Shape{shape[place]};
  if (known_after && after < shape.size()) return ir::Shape{shape[shape.size() - 1 - after]};
  return std::nullopt;
}

}  // namespace

Value Interpreter::formula(const syntax::Formula& form) {
  TemporaryNames names(*frame_->variables);
  std::optional<std::vector<ir::Symbol>> indices = bind_indices(form.indices, form.body, names);
  if (!indices) return Poison{};
  const Override inside(recorder_.in_formula, true);
  Value element = evaluate(form.body);
  if (element.is<Poison>()) return element;
  return recorder_.define(std::move(*indices),
                          recorder_.as_element(recorder_.covered(element), "the right of a formula"));
}

Value Interpreter::reduction(const Expression& expression) {
  const Expression& body = expression.children[0];
  TemporaryNames names(*frame_->variables);
  const auto indices = bind_indices(std::span(expression.children).subspan(1), body, names);
  if (!indices) return Poison{};
  const bool outermost = !recorder_.in_formula;
  const Override inside(recorder_.in_formula, true);
  Value element = evaluate(body);
  if (element.is<Poison>()) return element;
  const Scalar result =
      reduce(recorder_, expression.text, *indices, recorder_.as_element(element, "what is reduced"));
  return outermost ? Value(recorder_.define({}, result)) : result;
}

std::optional<std::vector<ir::Symbol>> Interpreter::bind_indices(std::span<const Expression> indices,
                                                                 const Expression& body,
                                                                 TemporaryNames& names) {
  // Extents are evaluated outside the indices, but the body is searched with the indices hiding other names.
  Values extents;
  std::set<std::string> seen;
  for (const Expression& item : indices) {
    const Expression& index = unstarred(item);
    extents.push_back(index.children.empty() ? None{} : evaluate(index.children[0]));
    const bool fresh = attempt(index.at, [&] {
      const Value* held = find(index.text);
      if (!seen.insert(index.text).second) fail(message::stale_index, index.text, "an index");
      if (held != nullptr && (held->is<ir::Extent>() || is_index_value(*held))) {
        fail(message::stale_index, index.text, held->is<Scalar>() ? "an index" : describe(*held));
      }
    });
    if (!fresh) return std::nullopt;
  }
  if (any_poison(extents)) return std::nullopt;
  for (const Expression& item : indices) names.bind(unstarred(item).text, Poison{});

  std::vector<ir::Shape> ranges;
  for (std::size_t i = 0; i < indices.size(); ++i) {
    std::optional<ir::Shape> range = range_of(indices[i], extents[i], body);
    if (!range) return std::nullopt;
    ranges.push_back(std::move(*range));
  }

  std::vector<ir::Symbol> symbols;
  for (std::size_t i = 0; i < indices.size(); ++i) {
    const std::string& name = unstarred(indices[i]).text;
    const bool is_list = indices[i].kind == Kind::star;
    Values scalars;
    for (const ir::Extent& extent : ranges[i]) {
      symbols.push_back(ir::Symbol::index(is_list ? name + std::to_string(scalars.size()) : name, extent));
      scalars.emplace_back(Scalar{ir::integer(symbols.back())});
    }
    names.bind(name, is_list ? List(scalars) : scalars[0]);
  }
  return symbols;
}

std::optional<ir::Shape> Interpreter::range_of(const Expression& item, const Value& stated,
                                               const Expression& body) {
  const Expression& index = unstarred(item);
  const std::string what = fmt::format("the range of '{}'", index.text);
  std::optional<ir::Shape> range;
  attempt(index.at, [&] {
    std::vector<ir::Shape> found;
    if (!index.children.empty()) {
      if (stated.is<Scalar>() && stated.as<Scalar>()->expr->op == ir::Op::integer)
        fail(message::dependent_range, index.text);
      found.push_back(item.kind == Kind::star ? as_shape(stated, what) : ir::Shape{as_extent(stated, what)});
    } else if (!find_axes(item, body, found) && found.empty()) {
      // The body has an error of its own, unless it depends on one that has been reported.
      const Override inside(recorder_.in_formula, true);
      evaluate(body);
      if (diagnostics_.has_errors()) return;
    }
    if (found.empty()) {
      fail(failure(message::unbounded_index, index.text),
           fmt::format("write '{0} < n', or subscript an axis with '{0}' alone", index.text));
    }
    for (const ir::Shape& other : found) {
      const auto text = [](const ir::Shape& axes) {
        return axes.size() == 1 ? ir::to_string(axes[0]) : ir::to_string(axes);
      };
      const auto problem = [&] {
        return failure(message::index_disagreement, index.text, text(found[0]), text(other));
      };
      if (other.size() != found[0].size()) throw problem();
      for (std::size_t axis = 0; axis < other.size(); ++axis)
        recorder_.require_equal(found[0][axis], other[axis], problem);
    }
    for (const ir::Extent& extent : found[0]) recorder_.require_extent(extent);
    range = found[0];
  });
  return range;
}

bool Interpreter::find_axes(const Expression& index, const Expression& expression,
                            std::vector<ir::Shape>& found) {
  bool sound = true;
  TemporaryNames inner(*frame_->variables);
  const std::span<const Expression> rest =
      std::span(expression.children).subspan(expression.children.empty() ? 0 : 1);
  for (const Expression& part : rest) {
    if (part.kind == Kind::for_clause) {
      unpack(part.children[0], Poison{},
             [&](const std::string& name, const Value& value) { inner.bind(name, value); });
    }
  }
  for (std::size_t place = 0; expression.kind == Kind::subscript && place < rest.size(); ++place) {
    const Expression& item = unstarred(rest[place]);
    const bool alike = (rest[place].kind == Kind::star) == (index.kind == Kind::star);
    if (!alike || item.kind != Kind::name || item.text != unstarred(index).text) continue;
    const Override quiet(quiet_, true);
    const Value whole = evaluate(expression.children[0]);
    sound &= !whole.is<Poison>();
    if (!whole.is<TensorValue>()) continue;
    if (std::optional<ir::Shape> axes = axes_at(rest, place, whole.as<TensorValue>()->shape))
      found.push_back(std::move(*axes));
  }
  for (const Expression& child : expression.children) sound &= find_axes(index, child, found);
  return sound;
}

}  // namespace netrun::frontend
