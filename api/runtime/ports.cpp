#include "api/runtime/ports.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "backend/plan.h"

namespace netrun::api {
namespace {

std::size_t find_port(const std::vector<ir::Port>& ports, const std::string& name, std::string_view kind) {
  const auto found = std::ranges::find(ports, name, &ir::Port::name);
  if (found != ports.end()) return found - ports.begin();
  std::vector<std::string> known;
  for (const ir::Port& port : ports) known.push_back("'" + port.name + "'");
  if (known.empty()) known.emplace_back("none");
  throw Error(fmt::format("the network has no {} named '{}'; it has {}", kind, name, fmt::join(known, ", ")));
}

/// Rounding moves a float by a sixteenth at most, in fp8, unless it is tiny. Any more is an overflow.
bool merely_rounded(double before, double after) {
  if (!std::isfinite(before)) return std::isnan(before) || after == before;
  return std::abs(after - before) <= std::max(std::abs(before) / 16, 1.0);
}

/// The position of the first value of `given` that `converted` does not keep. An integer must be kept
/// exactly.
std::optional<std::size_t> first_lost(const Tensor& given, const Tensor& converted) {
  const Tensor before = given.to(Type::f64);
  const Tensor after = converted.to(Type::f64);
  // Only the way back shows the low bits of a 64-bit integer, and only f64 shows a change of sign.
  const Tensor back = is_float(given.type()) ? given : converted.to(given.type());
  const std::size_t width = size_of(given.type());
  const std::span<double> old_values = before.elements<double>();
  const std::span<double> new_values = after.elements<double>();
  for (std::size_t i = 0; i < old_values.size(); ++i) {
    const std::byte* element = given.data() + i * width;
    const bool kept =
        is_float(given.type())
            ? merely_rounded(old_values[i], new_values[i])
            : old_values[i] == new_values[i] && std::equal(element, element + width, back.data() + i * width);
    if (!kept) return i;
  }
  return std::nullopt;
}

}  // namespace

std::size_t find_input(const ir::Graph& graph, const std::string& name) {
  return find_port(graph.inputs, name, "input");
}

std::size_t find_output(const ir::Graph& graph, const std::string& name) {
  return find_port(graph.outputs, name, "output");
}

void check_input_names(const ir::Graph& graph, const std::vector<std::string>& names) {
  for (const std::string& name : names) find_input(graph, name);
  for (std::size_t position = 0; const ir::Port& port : graph.inputs) {
    if (!backend::is_aliased(graph, position++) && std::ranges::count(names, port.name) == 0) {
      throw Error(ir::diagnose(port.location, fmt::format("input '{}' was not given", port.name)));
    }
  }
}

Tensor convert_input(const ir::Graph& graph, const ir::Port& port, const Tensor& tensor) {
  const Type type = graph.values[port.value].type;
  if (tensor.type() == type) return tensor;
  const auto refusal = [&](std::string_view reason) {
    return Error(ir::diagnose(port.location, fmt::format("input '{}' is {}, but was given {}, {}", port.name,
                                                         to_string(type), to_string(tensor.type()), reason)));
  };
  if (is_float(tensor.type()) && !is_float(type)) throw refusal("and floats never become integers");
  Tensor converted = tensor.to(type);
  if (const std::optional<std::size_t> lost = first_lost(tensor, converted)) {
    const double value = tensor.to(Type::f64).elements<double>()[*lost];
    throw refusal(fmt::format("whose element {} is {}, which {} cannot hold", *lost, value, to_string(type)));
  }
  return converted;
}

Tensors convert_inputs(const ir::Graph& graph, const Tensors& inputs) {
  check_input_names(graph, names_in(inputs));
  Tensors converted;
  for (const ir::Port& port : graph.inputs) {
    if (inputs.contains(port.name)) converted[port.name] = convert_input(graph, port, inputs.at(port.name));
  }
  return converted;
}

}  // namespace netrun::api
