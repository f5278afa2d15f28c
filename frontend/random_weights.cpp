#include <cmath>

#include "frontend/weights.h"
#include "ir/parallel.h"
#include "ir/split_mix.h"

namespace netrun::frontend {
namespace {

struct Uniform {
  float centre = 0;
  float radius = 0;
};

Uniform distribution(const std::string& name, const std::vector<std::int64_t>& shape) {
  const std::string role = name.substr(name.rfind('.') + 1);
  if (role.ends_with("bias") || role.ends_with("mean") || role == "beta") return {0, 0.1F};
  // Gains and variances.
  if (shape.size() <= 1 || role.ends_with("var") || role.ends_with("variance")) return {1, 0.25F};
  // A variance of 1 / fan-in keeps the size of a layer's input. Twice that, as for training behind a relu,
  // would double the variance at each residual block, since random statistics normalise nothing.
  double fan_in = 1;
  for (std::size_t axis = 1; axis < shape.size(); ++axis) fan_in *= static_cast<double>(shape[axis]);
  return {0, static_cast<float>(std::sqrt(3 / fan_in))};
}

}  // namespace

Tensor random_weight(const std::string& name, const std::vector<std::int64_t>& shape, std::uint64_t seed) {
  std::uint64_t key = ir::split_mix(seed);
  for (const char letter : name) key = ir::split_mix(key + static_cast<unsigned char>(letter));

  Tensor tensor(Type::f32, shape);
  const Uniform uniform = distribution(name, shape);
  float* elements = tensor.elements<float>().data();
  constexpr std::int64_t grain = 1 << 18;
  ir::parallel_for(tensor.size(), grain, [=](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      const auto bits = static_cast<std::int32_t>(ir::split_mix(key, i - 1));
      elements[i] = uniform.centre + uniform.radius * 0x1p-31F * static_cast<float>(bits);
    }
  });
  return tensor;
}

}  // namespace netrun::frontend
