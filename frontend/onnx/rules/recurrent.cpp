#include <algorithm>

#include "frontend/onnx/names.h"
#include "frontend/onnx/rules/arguments.h"
#include "frontend/onnx/rules/rules.h"

namespace netrun::onnx {
namespace {

struct Cell {
  Word layer;
  /// Where ONNX keeps each of the library's gates.
  Integers gates;
  std::vector<std::string> activations;
};

Code activation(const std::string& name) {
  static constexpr std::pair<std::string_view, Word> layers[] = {
      {"Sigmoid", "sigmoid"},   {"Tanh", "tanh"},         {"Relu", "relu"},           {"Elu", "elu"},
      {"Softsign", "softsign"}, {"Softplus", "softplus"}, {"LeakyRelu", "leaky_relu"}};
  const auto* found = std::ranges::find(layers, name, &std::pair<std::string_view, Word>::first);
  if (found == std::end(layers)) Operation::refuse(fmt::format("the activation {}", printable(name)));
  return word(found->second);
}

/// None for the cell's usual ones.
Code activations(Operation& op, const Cell& cell, std::size_t direction) {
  if (!op.has("activations")) return {};
  const std::vector<std::string> names = op.texts("activations");
  const std::size_t count = cell.activations.size();
  if (names.size() < (direction + 1) * count) throw Error("it names too few activations");
  const auto own = std::span(names).subspan(direction * count, count);
  if (std::ranges::equal(own, cell.activations)) return {};
  Codes layers;
  for (const std::string& name : own) layers.push_back(activation(name));
  return layers;
}

/// Runs one direction over x [steps, batch, in].
std::vector<Value> run_cell(Operation& op, const Cell& cell, const Code& x, std::int64_t direction,
                            bool reverse) {
  const auto gates = [&](const Code& part) {
    return cell.gates.size() == 1 ? part : call("permute_chunks", {part, cell.gates});
  };
  const auto state = [&](std::size_t position) {
    return op.has_input(position) ? subscript_axis(op.input(position), op.flag("layout") ? 1 : 0, direction)
                                  : Code();
  };
  const Extent rows = input_of_rank(op, 1, 3).shape()[1];
  Codes arguments{x, gates(subscript(op.input(1), {direction})), gates(subscript(op.input(2), {direction}))};
  if (op.has_input(3)) {
    for (const Code& half : {slice({}, rows), slice(rows)})
      arguments.push_back(gates(subscript(op.input(3), {direction, half})));
  }
  arguments.insert(arguments.end(), {named("h", state(5)), named("c", state(6)),
                                     named("reverse", reverse, false), named("lengths", op.optional_input(4)),
                                     named("activations", activations(op, cell, direction)),
                                     named("clip", op.has("clip") ? Code(op.real("clip")) : Code())});
  if (op.type() == "GRU") arguments.push_back(named("reset_after", op.flag("linear_before_reset"), true));
  if (op.has_input(7)) {
    const Code peepholes = call("reshape", {subscript(op.input(7), {direction}), list({3, -1})});
    arguments.push_back(named("peepholes", subscript(peepholes, {Integers{0, 2, 1}})));
  }
  return op.evaluate_list(call(cell.layer, std::move(arguments)));
}

Rule recurrent(Cell cell) {
  return [cell = std::move(cell)](Operation& op) {
    op.ignore("hidden_size");
    if (op.flag("input_forget")) op.refuse("input_forget");
    const Code way = translated(op, "direction", "forward",
                                {{"forward", ""}, {"reverse", "reverse"}, {"bidirectional", "both"}});
    const bool batch_first = op.flag("layout");
    const Value x =
        batch_first ? op.evaluate(call("transpose", {op.input(0), Integers{1, 0, 2}})) : op.input(0);
    std::vector<std::vector<Value>> runs{run_cell(op, cell, x, 0, way == onnx::quoted("reverse"))};
    if (way == onnx::quoted("both")) runs.push_back(run_cell(op, cell, x, 1, true));

    Codes results;
    for (std::size_t output = 0; output < runs[0].size(); ++output) {
      Codes parts;
      for (const std::vector<Value>& run : runs) parts.emplace_back(run[output]);
      results.push_back(call("stack", {parts, output == 0 || batch_first ? 1 : 0}));
    }
    if (batch_first) results[0] = call("transpose", {results[0], Integers{2, 0, 1, 3}});
    return list(std::move(results));
  };
}

}  // namespace

void add_recurrent_rules(Rules& rules) {
  rules["RNN"] = recurrent({"rnn", {0}, {"Tanh"}});
  rules["GRU"] = recurrent({"gru", {1, 0, 2}, {"Sigmoid", "Tanh"}});
  rules["LSTM"] = recurrent({"lstm", {0, 2, 3, 1}, {"Sigmoid", "Tanh", "Tanh"}});
}

}  // namespace netrun::onnx
