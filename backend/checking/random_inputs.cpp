#include "backend/checking/random_inputs.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/parallel.h"
#include "ir/passes/passes.h"
#include "ir/split_mix.h"

namespace netrun::backend {
namespace {

/// What the graph does with an integer input.
struct Role {
  /// Values below this are valid wherever it is an index.
  std::optional<std::int64_t> limit;
  /// It is compared, or becomes a float or a boolean.
  bool is_mask = false;

  void limit_to(std::int64_t extent, bool is_computed) {
    // After arithmetic, the smallest values are the likeliest to be in range.
    if (is_computed) extent = std::min<std::int64_t>(extent, 2);
    limit = std::min(limit.value_or(extent), extent);
  }
};

/// The integer inputs that an integer value comes from, and whether any arithmetic lies between.
struct Origin {
  std::set<std::size_t> inputs;
  bool is_computed = false;
};

bool keeps_values(ir::Op op) { return op == ir::Op::cast || op == ir::Op::convert || op == ir::Op::select; }

/// Returns the origin of a formula's result, and notes in `roles` what it does with inputs on the way.
Origin follow(const ir::Node& node, const std::vector<Origin>& of_values, std::vector<Role>& roles) {
  std::map<const ir::ExprNode*, Origin> of_parts;
  const ir::Expr& body = node.as<ir::Formula>()->body;
  ir::visit(body, [&](const ir::Expr& part) {
    if (part->op == ir::Op::read) {
      of_parts[part.get()] = of_values[node.inputs[part->operand]];
      return;
    }
    Origin origin{.is_computed = !keeps_values(part->op)};
    bool computed_before = false;
    for (const ir::Expr& argument : part->arguments) {
      const Origin& from = of_parts[argument.get()];
      origin.inputs.insert(from.inputs.begin(), from.inputs.end());
      computed_before = computed_before || (from.is_computed && !from.inputs.empty());
    }
    origin.is_computed = origin.is_computed || computed_before;
    for (const std::size_t input : origin.inputs) {
      Role& role = roles[input];
      role.is_mask = role.is_mask || !is_integer(part->type);
      if (part->op == ir::Op::checked_index) role.limit_to(part->extent.bounds().min, computed_before);
    }
    if (is_integer(part->type) && part->op != ir::Op::checked_index) of_parts[part.get()] = std::move(origin);
  });
  return of_parts[body.get()];
}

std::vector<Role> find_roles(const ir::Graph& graph) {
  std::vector<Role> roles(graph.inputs.size());
  const auto holds_integers = [&](const ir::Port& port) { return is_integer(graph.values[port.value].type); };
  if (std::ranges::none_of(graph.inputs, holds_integers)) return roles;

  const ir::Graph flat = ir::inline_calls(graph);
  std::vector<Origin> origins(flat.values.size());
  for (std::size_t i = 0; i < flat.inputs.size(); ++i) {
    if (holds_integers(graph.inputs[i])) origins[flat.inputs[i].value].inputs = {i};
  }
  for (const ir::Node& node : flat.nodes) {
    if (node.as<ir::Formula>() != nullptr) origins[node.outputs.front()] = follow(node, origins, roles);
    const auto* primitive = node.as<ir::Primitive>();
    if (primitive == nullptr || primitive->kind != ir::Primitive::Kind::scatter) continue;
    const Origin& index = origins[node.inputs[1]];
    const std::int64_t extent = flat.values[node.inputs[0]].shape[primitive->axis].bounds().min;
    for (const std::size_t input : index.inputs) roles[input].limit_to(extent, index.is_computed);
  }
  return roles;
}

/// `make` gets an element's position and its random bits.
template <class T, class Make>
Tensor generate(Type held_as, const ir::Value& value, std::uint64_t seed, Make make) {
  const Tensor tensor(held_as, ir::values(value.shape));
  const std::span<T> elements = tensor.elements<T>();
  ir::parallel_for(tensor.size(), 1 << 16, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) elements[i] = make(i, ir::split_mix(seed, i));
  });
  return tensor.to(value.type);
}

Tensor random_floats(const ir::Value& value, std::uint64_t seed) {
  return generate<float>(Type::f32, value, seed, [](std::int64_t, std::uint64_t bits) {
    // The sum of four uniform numbers, scaled to a variance of 1.
    const std::uint64_t sum = (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
    return (static_cast<float>(sum) / 65535 - 2) * 1.7320508F;
  });
}

/// Mostly ones, and always at the start of a row, so that no row is masked entirely.
Tensor random_mask(const ir::Value& value, std::uint64_t seed) {
  const std::int64_t row = value.shape.empty() ? 1 : value.shape.back().value();
  return generate<std::uint8_t>(Type::u8, value, seed, [&](std::int64_t i, std::uint64_t bits) {
    return i % row == 0 || bits % 4 != 0;
  });
}

Tensor random_below(std::int64_t limit, const ir::Value& value, std::uint64_t seed) {
  const auto modulus = static_cast<std::uint64_t>(std::max<std::int64_t>(limit, 1));
  return generate<std::uint64_t>(Type::u64, value, seed,
                                 [&](std::int64_t, std::uint64_t bits) { return bits % modulus; });
}

Tensor random_tensor(const ir::Value& value, const Role& role, std::uint64_t seed) {
  if (is_float(value.type)) return random_floats(value, seed);
  if (value.type == Type::boolean) return random_mask(value, seed);
  if (role.limit) {
    // A value that the type cannot hold would wrap, and might become negative.
    const std::size_t bits = 8 * size_of(value.type) - (is_unsigned(value.type) ? 0 : 1);
    return random_below(std::min(*role.limit, std::int64_t{1} << std::min<std::size_t>(bits, 62)), value,
                        seed);
  }
  if (size_of(value.type) == 1) return random_below(256, value, seed);
  return role.is_mask ? random_mask(value, seed) : random_below(100, value, seed);
}

Tensor shape_tensor(const ir::Value& value, const ir::Shape& contents) {
  const Tensor tensor(Type::i64, ir::values(value.shape));
  std::ranges::copy(ir::values(contents), tensor.elements<std::int64_t>().begin());
  return tensor.to(value.type);
}

}  // namespace

std::vector<Tensor> random_inputs(const ir::Graph& graph, std::uint64_t seed) {
  const std::vector<Role> roles = find_roles(graph);
  std::vector<Tensor> tensors;
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    const ir::Port& port = graph.inputs[i];
    const ir::Value& value = graph.values[port.value];
    tensors.push_back(port.contents ? shape_tensor(value, *port.contents)
                                    : random_tensor(value, roles[i], ir::split_mix(seed, i)));
  }
  return tensors;
}

}  // namespace netrun::backend
