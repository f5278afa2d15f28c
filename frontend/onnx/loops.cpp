#include <fmt/format.h>
#include <netrun/error.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "frontend/onnx/builder.h"
#include "frontend/onnx/control_flow.h"
#include "frontend/onnx/matching.h"

namespace netrun::onnx {
namespace {

/// A loop of no more rounds than the first is written out. So is one that a script's loop cannot express,
/// up to the second.
constexpr std::int64_t few_rounds = 4;
constexpr std::int64_t max_unrolled_rounds = 1000;

/// What one round gives.
struct Round {
  Value goes_on;
  std::vector<Value> carried;
  std::vector<Value> rows;
};

/// What Loop and Scan have in common. A count or a condition may be null.
struct Loop {
  Value count;
  Value condition;
  std::vector<Value> carried;
  /// The carried values that only one node reads, which gives the next one and nothing else.
  std::set<std::size_t> unobserved;
  std::function<Round(const Value& index, const Value& condition, const std::vector<Value>& carried)>
      run_round;
};

bool is_sequence(const Value& value) { return value->kind == Definition::Kind::sequence; }

/// Passes on a count or a condition, which may be null.
Value checked_scalar(const Value& value) {
  if (value && (is_sequence(value) || ir::volume(value.shape()).constant().value_or(1) != 1))
    throw Error("a condition or a count needs exactly one element");
  return value;
}

Code as_scalar(const Value& value) {
  return value.rank() == 0 ? value : call("reshape", {value, Integers{}});
}

Value scalar(Builder& builder, const Code& number, Type type) {
  return builder.evaluate(call("tensor", {number, type}));
}

/// Splits a body's results, from `first` on.
Round to_round(const std::vector<Value>& results, std::size_t first, std::size_t carried,
               std::size_t outputs) {
  if (results.size() != first + outputs || outputs < carried)
    throw Error("its body has the wrong number of outputs");
  const auto start = results.begin() + static_cast<std::ptrdiff_t>(first);
  const auto middle = start + static_cast<std::ptrdiff_t>(carried);
  return {first == 1 ? checked_scalar(results[0]) : Value(), {start, middle}, {middle, results.end()}};
}

/// The carried values and then the stacks; nothing unless `decide` tells, round by round, whether it goes on.
std::optional<std::vector<Value>> unroll(
    Builder& builder, const Loop& loop, std::int64_t most,
    const std::function<std::optional<std::int64_t>(const Value&)>& decide) {
  const std::optional<std::int64_t> count = loop.count ? decide(loop.count) : INT64_MAX;
  if (!count || (*count > most && !loop.condition)) return std::nullopt;
  Round round{loop.condition, loop.carried};
  std::vector<std::vector<Value>> stacks;
  std::int64_t index = 0;
  for (; index < *count; ++index) {
    const std::optional<std::int64_t> goes_on = loop.condition ? decide(round.goes_on) : 1;
    if (goes_on == 0) break;
    if (!goes_on || index == most) return std::nullopt;
    round = loop.run_round(scalar(builder, index, Type::i64), scalar(builder, true, Type::boolean),
                           round.carried);
    stacks.resize(round.rows.size());
    for (std::size_t i = 0; i < stacks.size(); ++i) stacks[i].push_back(round.rows[i]);
  }
  // With no round, the shapes of the rows are unknown.
  if (index == 0) return std::nullopt;
  for (const std::vector<Value>& rows : stacks)
    round.carried.push_back(builder.evaluate(call("stack", {rows})));
  return round.carried;
}

/// The piece that `next` adds to the end of `state`, or null.
Value appended_piece(const Value& state, const Value& next) {
  const Code code = opened(next);
  const Codes pieces = code.text == "concat" ? code.parts[0].parts : Codes();
  return pieces.size() == 2 && pieces[0] == state && positional(code, 1) == 0 ? pieces[1].value : Value();
}

/// Makes a loop of the script.
class LoopWriter {
 public:
  LoopWriter(Builder& builder, const Loop& loop) : builder_(builder), loop_(loop) {}

  std::vector<Value> run() {
    for (const Value& first : loop_.carried) state_.push_back(carry(first, first, first->name));
    record_round();
    Control::Body& body = control_.bodies.emplace_back(region_);
    std::vector<Value> stacks;
    for (const Value& row : round_.rows) {
      stacks.push_back(builder_.variable(row.type(), row.shape()));
      stacks.back()->name = "rows";
      control_.starts.push_back({{stacks.back()}, {list({})}});
      body.results.push_back({{stacks.back()}, {row}, /*appends=*/true});
    }
    const std::optional<Extent> rounds = choose_form(!stacks.empty());
    if (!update_.targets.empty()) body.results.push_back(update_);
    builder_.add_control(control_);
    if (is_capped_) builder_.require(unary("~", going_), "a loop needs more rounds than 'max_extent' allows");

    std::vector<Value> results = state_;
    for (const Value& rows : stacks) results.push_back(builder_.stack(rows, rounds));
    // The last stacks are the pieces of the values that grew.
    for (const std::size_t position : std::views::reverse(grown_)) {
      const Value pieces = builder_.evaluate(call("flatten", {results.back(), 0, 1}));
      results[position] = builder_.evaluate(call("concat", {list({loop_.carried[position], pieces}), 0}));
      results.pop_back();
    }
    return results;
  }

 private:
  Value carry(const Value& like, const Code& first, std::string name) {
    if (is_sequence(like)) Operation::refuse("a sequence in a loop whose rounds depend on the run");
    const Value variable = builder_.variable(like.type(), like.shape());
    variable->name = std::move(name);
    control_.starts.push_back({{variable}, {first}});
    return variable;
  }

  void record_round() {
    const Value truth = scalar(builder_, true, Type::boolean);
    counter_ = builder_.variable(Type::i64, {});
    counter_->name = "i";
    const auto earlier_draws = builder_.draws;
    region_ = builder_.in_new_region([&] {
      round_ = loop_.run_round(counter_, truth, state_);
      stack_what_grows();
    });
    if (builder_.draws != earlier_draws)
      Operation::refuse("random numbers in a loop whose rounds depend on the run");
    for (std::size_t i = 0; i < state_.size(); ++i) {
      if (std::ranges::count(grown_, i) > 0) continue;
      const Value& next = round_.carried[i];
      if (is_sequence(next) || next.type() != state_[i].type() || !may_equal(next.shape(), state_[i].shape()))
        Operation::refuse("a carried value whose shape changes");
      update_.targets.push_back(state_[i]);
      update_.codes.emplace_back(next);
    }
    for (const Value& row : round_.rows) {
      if (is_sequence(row) || !builder_.holds_outside(row.shape(), region_))
        Operation::refuse("rows whose shape depends on the round");
    }
    const bool may_stop =
        loop_.condition && (known_scalar(loop_.condition) != 1 || known_scalar(round_.goes_on) != 1);
    if (!may_stop) return;
    going_ = carry(truth, as_scalar(loop_.condition), "going");
    update_.targets.push_back(going_);
    update_.codes.push_back(as_scalar(round_.goes_on));
  }

  /// PyTorch exports a list that a loop appends to as a tensor that grows.
  void stack_what_grows() {
    for (std::size_t i = 0; i < state_.size(); ++i) {
      const Value piece =
          loop_.unobserved.contains(i) ? appended_piece(state_[i], round_.carried[i]) : Value();
      if (!piece) continue;
      Shape shape = state_[i].shape();
      shape[0] = piece.shape()[0];
      round_.rows.push_back(builder_.evaluate(call("reshape", {piece, shape})));
      grown_.push_back(i);
      std::erase_if(control_.starts, [&](const Assignment& start) { return start.targets[0] == state_[i]; });
    }
  }

  /// The run checks an equality that cannot be proved.
  static bool may_equal(const Shape& a, const Shape& b) {
    return std::ranges::equal(a, b, [](const Extent& x, const Extent& y) {
      const ir::Interval difference = (x - y).bounds();
      return difference.min <= 0 && difference.max >= 0;
    });
  }

  /// Gives the number of rounds, if that is an extent.
  std::optional<Extent> choose_form(bool stacks) {
    // PyTorch writes a `while` with the largest count.
    const bool has_count = loop_.count && !(going_ && known_scalar(loop_.count) > open_limit);
    if (!has_count && !going_) throw Error("it never ends");
    control_.condition = going_;
    if (!has_count && !stacks) {
      control_.starts.push_back({{counter_}, {scalar(builder_, 0, Type::i64)}});
      update_.targets.push_back(counter_);
      update_.codes.push_back(counter_ + Code(1));
      return std::nullopt;
    }
    control_.counter = counter_;
    if (has_count && !stacks && !loop_.count.elements()) {
      control_.count = as_scalar(loop_.count);
      return std::nullopt;
    }
    is_capped_ = !has_count;
    const Extent count = has_count ? ir::maximum(builder_.measure(loop_.count)[0], 0) : builder_.limit();
    control_.count = count;
    // A plain `for` over a constant would be unrolled, with a counter that is no tensor.
    if (!going_ && count.constant()) control_.condition = true;
    return going_ ? std::nullopt : std::optional(count);
  }

  Builder& builder_;
  const Loop& loop_;
  Control control_;
  Assignment update_;
  std::vector<Value> state_;
  /// Positions in `state_`.
  std::vector<std::size_t> grown_;
  Value counter_;
  Value going_;
  Round round_;
  int region_ = 0;
  bool is_capped_ = false;
};

std::vector<Value> convert(Operation& op, const Loop& loop) {
  const bool is_short = loop.count && known_scalar(loop.count).value_or(INT64_MAX) <= few_rounds;
  if (auto results = is_short ? unroll(op.builder(), loop, few_rounds, known_scalar) : std::nullopt)
    return *results;
  try {
    return LoopWriter(op.builder(), loop).run();
  } catch (const Refusal&) {
    auto results =
        unroll(op.builder(), loop, max_unrolled_rounds, std::bind_front(given_scalar, std::ref(op)));
    if (!results) throw;
    return *results;
  }
}

std::int64_t count_mentions(const Graph& graph, const std::string& name) {
  std::int64_t count = std::ranges::count(graph.outputs, name, &Port::name);
  for (const Node& node : graph.nodes) {
    count += std::ranges::count(node.inputs, name);
    for (const auto& [label, attribute] : node.attributes) {
      if (const auto* inner = std::get_if<std::shared_ptr<const Graph>>(&attribute))
        count += count_mentions(**inner, name);
    }
  }
  return count;
}

bool is_unobserved(const Graph& body, std::size_t carried) {
  if (carried + 2 >= body.inputs.size() || carried + 1 >= body.outputs.size()) return false;
  const std::string& state = body.inputs[carried + 2].name;
  const std::string& next = body.outputs[carried + 1].name;
  const auto links = [&](const Node& node) {
    return node.type == "Concat" && std::ranges::count(node.inputs, state) > 0 &&
           node.outputs == std::vector{next};
  };
  return std::ranges::any_of(body.nodes, links) && count_mentions(body, state) == 1 &&
         count_mentions(body, next) == 1;
}

Integers per_tensor(Operation& op, const char* name, std::size_t count) {
  Integers numbers = op.integers(name, Integers(count, 0));
  if (numbers.size() != count) throw Error(fmt::format("its '{}' needs {} entries", name, count));
  return numbers;
}

/// Moves a stack's first axis to `axis`.
Code arrange_stack(const Value& rows, std::int64_t axis, bool is_reversed) {
  const Code ordered = is_reversed ? subscript(rows, {slice({}, {}, -1)}) : rows;
  Integers order;
  while (std::ssize(order) + 1 < rows.rank()) order.push_back(std::ssize(order) + 1);
  order.insert(order.begin() + axis, 0);
  return axis == 0 ? ordered : call("transpose", {ordered, order});
}

}  // namespace

Code convert_loop(Operation& op, const BodyConverter& convert_body) {
  const Graph& body = op.graph("body");
  Loop loop{checked_scalar(op.optional_input(0)), checked_scalar(op.optional_input(1))};
  for (std::size_t i = 2; i < op.input_count(); ++i)
    loop.carried.push_back(op.is_sequence(i) ? op.sequence(op.input_sequence(i)) : op.input(i));
  for (std::size_t i = 0; i < loop.carried.size(); ++i) {
    if (is_unobserved(body, i)) loop.unobserved.insert(i);
  }
  loop.run_round = [&](const Value& index, const Value& condition, const std::vector<Value>& carried) {
    std::vector<Value> inputs{index, condition};
    inputs.insert(inputs.end(), carried.begin(), carried.end());
    return to_round(convert_body(body, inputs), 1, carried.size(), op.output_count());
  };
  return convert(op, loop);
}

Code convert_scan(Operation& op, const BodyConverter& convert_body) {
  if (op.opset() < 9) op.refuse("the batch axis of opset 8");
  const Graph& body = op.graph("body");
  const std::vector<Value> inputs = op.inputs();
  const std::int64_t count = op.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs)) throw Error("its 'num_scan_inputs' is out of range");
  const std::vector<Value> scanned(inputs.end() - count, inputs.end());
  Integers axes = per_tensor(op, "scan_input_axes", count);
  const Integers directions = per_tensor(op, "scan_input_directions", count);
  for (std::int64_t i = 0; i < count; ++i) axes[i] = from_start(axes[i], scanned[i].rank());
  const Extent length = scanned[0].shape()[axes[0]];

  Loop loop{.count = scalar(op.builder(), length, Type::i64),
            .carried = {inputs.begin(), inputs.end() - count}};
  loop.run_round = [&](const Value& index, const Value& /*condition*/, std::vector<Value> arguments) {
    const Code position = literal_of(index).value_or(index);
    for (std::int64_t i = 0; i < count; ++i) {
      const Code at = directions[i] == 0 ? position : Code(length - 1) - position;
      arguments.push_back(op.evaluate(subscript_axis(scanned[i], axes[i], at)));
    }
    return to_round(convert_body(body, arguments), 0, loop.carried.size(), op.output_count());
  };
  const std::vector<Value> results = convert(op, loop);

  Codes outputs(results.begin(), results.begin() + std::ssize(loop.carried));
  const std::span stacks = std::span(results).subspan(loop.carried.size());
  const Integers stack_axes = per_tensor(op, "scan_output_axes", stacks.size());
  const Integers stack_directions = per_tensor(op, "scan_output_directions", stacks.size());
  for (std::size_t i = 0; i < stacks.size(); ++i)
    outputs.push_back(
        arrange_stack(stacks[i], from_start(stack_axes[i], stacks[i].rank()), stack_directions[i] != 0));
  return outputs;
}

}  // namespace netrun::onnx
