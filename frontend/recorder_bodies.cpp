// The recorder's part in control flow and in extents that depend on data.

#include <algorithm>

#include "frontend/operations/scalars.h"
#include "frontend/recorder.h"
#include "ir/control.h"
#include "ir/passes/control_flow.h"

namespace netrun::frontend {

std::vector<TensorValue> Recorder::add_operation(ir::Node node, const std::vector<ir::Value>& outputs) {
  std::vector<TensorValue> results;
  for (const ir::Value& output : outputs) {
    const ir::ValueId id = results.empty()
                               ? add_node(std::exchange(node, {}), output)
                               : graph().nodes.back().outputs.emplace_back(graph().add_value(output));
    drafts_.back().varying.insert(id);
    results.push_back({id, output.type, output.shape});
  }
  return results;
}

TensorValue Recorder::add_parameter(Type type, ir::Shape shape) {
  const ir::ValueId id = graph().add_value({.type = type, .shape = shape});
  drafts_.back().varying.insert(id);
  return {id, type, std::move(shape)};
}

void Recorder::add_assertion(const Scalar& condition, std::string message) {
  add_operation(
      {.operation = ir::Primitive{.kind = ir::Primitive::Kind::assertion, .message = std::move(message)},
       .inputs = {define({}, condition).id}},
      {{.type = Type::boolean}});
}

ir::Extent Recorder::measure(const Value& count, const ir::Extent& limit, bool clamps) {
  if (in_formula) fail(message::measure_in_formula);
  const TensorValue given = as_tensor(count, "a count");
  if (!is_integer(given.type) || !given.shape.empty()) fail_kind("a count", "one integer", count);
  const auto known = drafts_.back().measures.find({given.id, limit, clamps});
  if (known != drafts_.back().measures.end()) return known->second.extent;

  ir::Expr number = ir::convert(read(given, {}).expr, Type::i64);
  if (clamps) number = ir::binary(ir::Op::minimum, number, ir::integer(limit));
  // No declared dimension can have such a name.
  const std::string label = graph().values[given.id].name;
  std::string name = '#' + (label.empty() ? "count" : label);
  if (const int earlier = measure_names_[name]++; earlier > 0) name += fmt::format(".{}", earlier + 1);
  const ir::Symbol symbol = ir::Symbol::dimension(name, {0, std::max<std::int64_t>(limit.bounds().max, 0)});
  const TensorValue result = add_operation(
      {.operation = ir::Measure{symbol}, .inputs = {define({}, {number}).id}}, {{.type = Type::i64}})[0];
  // The range of the symbol says as much for a constant limit.
  if (!clamps)
    require(ir::binary(ir::Op::less_equal, ir::integer(symbol), ir::integer(limit)),
            [&] { return failure(message::measure_limit, ir::to_string(limit)); });
  const ir::Extent extent = ir::minimum(symbol, limit);
  drafts_.back().measures.emplace(std::tuple(given.id, limit, clamps), Measured{extent, result.id});
  return extent;
}

void Recorder::record(Body& body, const std::function<void()>& action) {
  const std::size_t first_node = graph().nodes.size();
  const std::size_t first_check = drafts_.front().graph.checks.size();
  const auto first_value = static_cast<ir::ValueId>(graph().values.size());
  const auto take = [&] {
    // Weights are read once, whoever reads them first, so constants stay where all can see them.
    std::vector<ir::Node>& nodes = graph().nodes;
    const auto moved =
        std::stable_partition(nodes.begin() + first_node, nodes.end(),
                              [](const ir::Node& node) { return node.as<ir::Constant>() != nullptr; });
    body.nodes.insert(body.nodes.end(), moved, nodes.end());
    nodes.erase(moved, nodes.end());
    std::vector<ir::Check>& checks = drafts_.front().graph.checks;
    body.checks.insert(body.checks.end(), checks.begin() + first_check, checks.end());
    checks.resize(first_check);
    if (body.nodes.empty()) return;
    std::erase_if(drafts_.back().conversions, [&](const auto& entry) { return entry.second >= first_value; });
    std::erase_if(drafts_.back().measures,
                  [&](const auto& entry) { return entry.second.value >= first_value; });
  };
  try {
    action();
  } catch (...) {
    take();
    throw;
  }
  take();
}

void Recorder::splice(const Body& body) {
  std::ranges::copy(body.nodes, std::back_inserter(graph().nodes));
  std::ranges::copy(body.checks, std::back_inserter(drafts_.front().graph.checks));
}

ir::Graph Recorder::close(const Body& body, std::vector<ir::ValueId>& inputs,
                          const std::vector<ir::ValueId>& outputs) {
  ir::Graph whole{.values = graph().values, .nodes = graph().nodes};
  std::vector<bool> chosen(whole.nodes.size(), false);
  std::ranges::copy(body.nodes, std::back_inserter(whole.nodes));
  chosen.resize(whole.nodes.size(), true);
  ir::Graph result = ir::cut_body(whole, chosen, inputs, outputs);
  result.checks = body.checks;
  return result;
}

}  // namespace netrun::frontend
