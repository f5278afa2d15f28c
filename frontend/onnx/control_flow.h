#pragma once

#include <functional>

#include "frontend/onnx/operation.h"

namespace netrun::onnx {

/// Gives the outputs of one of a node's subgraphs for these inputs.
using BodyConverter = std::function<std::vector<Value>(const Graph& body, const std::vector<Value>& inputs)>;

/// If, Loop or Scan.
bool is_control_flow(const Node& node);

/// The rule for such a node.
Code convert_control_flow(Operation& op, const BodyConverter& convert_body);

Code convert_loop(Operation& op, const BodyConverter& convert_body);
Code convert_scan(Operation& op, const BodyConverter& convert_body);

/// The one element of a constant; nothing for any other value.
std::optional<std::int64_t> known_scalar(const Value& value);
/// The same if it follows from the inputs that the user gave, which the script then insists on.
std::optional<std::int64_t> given_scalar(Operation& op, const Value& value);

}  // namespace netrun::onnx
