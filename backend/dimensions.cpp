#include "backend/dimensions.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace netrun::backend {
namespace {

ir::Substitution substitution_of(const ir::Graph& graph, const ir::Dims& dims) {
  ir::Substitution values;
  for (const ir::Dimension& dimension : graph.dimensions) {
    const auto value = dims.find(dimension.symbol.name());
    if (value != dims.end()) values.emplace(dimension.symbol, value->second);
  }
  return values;
}

/// The least value of `symbol` in `range` at which `extent` is `target`, by halving where its bounds allow
/// one.
std::optional<std::int64_t> solve(const ir::Extent& extent, const ir::Symbol& symbol, ir::Interval range,
                                  std::int64_t target) {
  const bool is_point = range.min == range.max;
  const ir::Extent narrowed = is_point ? ir::Extent(range.min) : ir::Extent(ir::Symbol::dimension("", range));
  const ir::Interval bounds = extent.substitute({{symbol, narrowed}}).bounds();
  if (target < bounds.min || target > bounds.max) return std::nullopt;
  if (is_point) return range.min;
  const std::int64_t middle = range.min + (range.max - range.min) / 2;
  if (const auto low = solve(extent, symbol, {range.min, middle}, target)) return low;
  return solve(extent, symbol, {middle + 1, range.max}, target);
}

template <class Items, class Name>
Error unknown_name(std::string_view kind, const std::string& name, const Items& items, Name name_of) {
  std::vector<std::string> names;
  for (const auto& item : items) names.push_back(name_of(item));
  if (names.empty()) return Error(fmt::format("the network has no {}s, so none named '{}'", kind, name));
  return Error(
      fmt::format("the network has no {} named '{}'; it has '{}'", kind, name, fmt::join(names, "', '")));
}

/// One axis of a given input, or one element of a given shape tensor.
struct Axis {
  const ir::Port* port = nullptr;
  const Tensor* tensor = nullptr;
  /// Such as `axis 2`.
  std::string name;
  ir::Extent declared;
  std::int64_t actual = 0;
};

class Resolver {
 public:
  explicit Resolver(const ir::Graph& graph) : graph_(graph) {}

  void take_given(const std::string& name, std::int64_t value) {
    const auto name_of = [](const ir::Dimension& dimension) { return dimension.symbol.name(); };
    const auto dimension = std::ranges::find(graph_.dimensions, name, name_of);
    if (dimension == graph_.dimensions.end())
      throw unknown_name("dimension", name, graph_.dimensions, name_of);
    const ir::Interval range = dimension->symbol.range();
    if (value < range.min || value > range.max) {
      throw Error(ir::diagnose(
          dimension->location,
          fmt::format("dimension '{}' is {}, outside its range {}..{}", name, value, range.min, range.max)));
    }
    assign(dimension->symbol, value, "as it was set");
  }

  void take_input(const ir::Port& port, const Tensor& tensor) {
    const ir::Value& value = graph_.values[port.value];
    if (tensor.type() != value.type) fail(port, tensor, "the types differ");
    if (tensor.shape().size() != value.shape.size()) {
      fail(port, tensor,
           fmt::format("its rank must be {}, not {}", value.shape.size(), tensor.shape().size()));
    }
    if (port.is_broadcast && tensor.shape()[0] != 1)
      fail(port, tensor, "@broadcast takes one item for the whole batch");
    for (std::size_t i = 0; i < value.shape.size(); ++i)
      axes_.push_back({&port, &tensor, fmt::format("axis {}", i), value.shape[i], tensor.shape()[i]});
    if (!port.contents || tensor.shape() != ir::values(value.shape)) return;
    const Tensor elements = tensor.to(Type::i64);
    for (std::size_t i = 0; i < port.contents->size(); ++i) {
      axes_.push_back({&port, &tensor, fmt::format("element {}", i), (*port.contents)[i],
                       elements.elements<std::int64_t>()[i]});
    }
  }

  ir::Dims resolve() && {
    // An axis that is a dimension itself says more than one such as `n // 2`.
    for (const Axis& axis : axes_) {
      const std::vector<ir::Symbol> unknowns = unknowns_of(axis);
      if (unknowns.size() == 1 && axis.declared == ir::Extent(unknowns.front()))
        infer(axis, unknowns.front());
    }
    const ir::Dims defaults = profiles_of(graph_).front();
    for (const ir::Dimension& dimension : graph_.dimensions) {
      while (infer_any()) {
      }
      const std::string& name = dimension.symbol.name();
      if (!dims_.contains(name)) assign(dimension.symbol, defaults.at(name), "by default");
    }
    for (const Axis& axis : axes_) check(axis);
    return std::move(dims_);
  }

 private:
  void assign(const ir::Symbol& symbol, std::int64_t value, std::string origin) {
    dims_[symbol.name()] = value;
    origins_[symbol.name()] = std::move(origin);
  }

  std::vector<ir::Symbol> unknowns_of(const Axis& axis) const {
    std::vector<ir::Symbol> unknowns;
    for (const ir::Dimension& dimension : graph_.dimensions) {
      const ir::Symbol& symbol = dimension.symbol;
      if (!dims_.contains(symbol.name()) && axis.declared.uses(symbol)) unknowns.push_back(symbol);
    }
    return unknowns;
  }

  ir::Extent known_part(const Axis& axis) const {
    return axis.declared.substitute(substitution_of(graph_, dims_));
  }

  void infer(const Axis& axis, const ir::Symbol& symbol) {
    const ir::Interval range = symbol.range();
    const auto value = solve(known_part(axis), symbol, range, axis.actual);
    if (!value) {
      fail(*axis.port, *axis.tensor,
           fmt::format("{} cannot be {} with '{}' in its range {}..{}", axis.name, axis.actual, symbol.name(),
                       range.min, range.max));
    }
    assign(symbol, *value, fmt::format("from {} of input '{}'", axis.name, axis.port->name));
  }

  bool infer_any() {
    const auto axis =
        std::ranges::find_if(axes_, [&](const Axis& each) { return unknowns_of(each).size() == 1; });
    if (axis != axes_.end()) infer(*axis, unknowns_of(*axis).front());
    return axis != axes_.end();
  }

  void check(const Axis& axis) const {
    const std::int64_t expected = known_part(axis).value();
    if (expected == axis.actual) return;
    std::string reason = fmt::format("{} must be {}, not {}", axis.name, expected, axis.actual);
    for (const ir::Dimension& dimension : graph_.dimensions) {
      const std::string& name = dimension.symbol.name();
      if (axis.declared.uses(dimension.symbol))
        reason += fmt::format("; '{}' is {} {}", name, dims_.at(name), origins_.at(name));
    }
    fail(*axis.port, *axis.tensor, reason);
  }

  [[noreturn]] void fail(const ir::Port& port, const Tensor& tensor, std::string_view reason) const {
    const ir::Value& value = graph_.values[port.value];
    throw Error(ir::diagnose(
        port.location,
        fmt::format("input '{}' is declared {}{} but was given {}{}: {}", port.name, to_string(value.type),
                    ir::to_string(value.shape), to_string(tensor.type()), tensor.shape(), reason)));
  }

  const ir::Graph& graph_;
  std::vector<Axis> axes_;
  ir::Dims dims_;
  /// Where each dimension's value came from, for messages.
  std::map<std::string, std::string> origins_;
};

}  // namespace

std::vector<ir::Dims> profiles_of(const ir::Graph& graph) {
  std::size_t count = 1;
  for (const ir::Dimension& dimension : graph.dimensions) count = std::max(count, dimension.tuned.size());
  std::vector<ir::Dims> profiles;
  for (std::size_t i = 0; i < count; ++i) {
    ir::Dims dims;
    for (const ir::Dimension& dimension : graph.dimensions) {
      const std::vector<std::int64_t>& tuned = dimension.tuned;
      dims[dimension.symbol.name()] =
          tuned.empty() ? dimension.symbol.range().min : tuned[std::min(i, tuned.size() - 1)];
    }
    if (std::ranges::count(profiles, dims) == 0) profiles.push_back(std::move(dims));
  }
  return profiles;
}

void set_profiles(std::vector<ir::Dimension>& dimensions, const std::vector<ir::Dims>& profiles) {
  for (ir::Dimension& dimension : dimensions) {
    dimension.tuned.clear();
    for (const ir::Dims& profile : profiles) dimension.tuned.push_back(profile.at(dimension.symbol.name()));
  }
}

ir::Dims resolve_dims(const ir::Graph& graph, const Tensors& inputs, const ir::Dims& given) {
  const auto name_of = [](const ir::Port& port) { return port.name; };
  for (const auto& [name, tensor] : inputs) {
    if (std::ranges::count(graph.inputs, name, name_of) == 0)
      throw unknown_name("input", name, graph.inputs, name_of);
  }
  Resolver resolver(graph);
  for (const auto& [name, value] : given) resolver.take_given(name, value);
  for (const ir::Port& port : graph.inputs) {
    if (const auto input = inputs.find(port.name); input != inputs.end())
      resolver.take_input(port, input->second);
  }
  return std::move(resolver).resolve();
}

std::vector<std::int64_t> shape_at(const ir::Graph& graph, const ir::Shape& shape, const ir::Dims& dims) {
  const ir::Substitution values = substitution_of(graph, dims);
  std::vector<std::int64_t> extents;
  for (const ir::Extent& extent : shape) extents.push_back(extent.substitute(values).value());
  return extents;
}

std::string describe(const ir::Dims& dims) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : dims) parts.push_back(fmt::format("{}={}", name, value));
  return fmt::to_string(fmt::join(parts, ", "));
}

}  // namespace netrun::backend
