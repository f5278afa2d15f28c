#include <cmath>

#include "frontend/weights.h"
#include "ir/parallel.h"

namespace netrun::frontend {
namespace {

/// SplitMix64's mixing function, which makes a stream of a counter.
std::uint64_t mix(std::uint64_t x) {
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31U);
}

constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15U;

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
  std::uint64_t key = mix(seed + golden_ratio);
  for (const char letter : name) key = mix(key + golden_ratio + static_cast<unsigned char>(letter));

  Tensor tensor(Type::f32, shape);
  const Uniform uniform = distribution(name, shape);
  float* elements = tensor.elements<float>().data();
  constexpr std::int64_t grain = 1 << 18;
  ir::parallel_for(tensor.size(), grain, [=](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      const auto bits = static_cast<std::int32_t>(mix(key + static_cast<std::uint64_t>(i) * golden_ratio));
      elements[i] = uniform.centre + uniform.radius * 0x1p-31F * static_cast<float>(bits);
    }
  });
  return tensor;
}

}  // namespace netrun::frontend
