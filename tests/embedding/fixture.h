#pragma once

#include <doctest/doctest.h>
#include <netrun/netrun.h>

#include <algorithm>

#include "backend/cuda/gpu.h"
#include "tests/embedding/host.h"
#include "tests/scratch.h"

namespace netrun::testing {

/// Two convolutions with a norm, a pool and a product, whose larger weights an engine stores packed.
inline constexpr const char* small_network = R"(dim batch in 1..8 @tune(2)
input x: f16[batch, 16, 8, 8]
weights w = random
precision f16
y = x |> Conv(w.first, 64, 3, pad = 1) |> BatchNorm(w.norm) |> relu
y = y |> max_pool(2, 2) |> Conv(w.second, 64, 3, pad = 1) |> relu
output logits: f32 = Linear(mean(y, axes = [2, 3]), w.head, 16)
)";

inline bool same_bits(const Tensor& a, const Tensor& b) {
  return a.type() == b.type() && a.shape() == b.shape() &&
         std::equal(a.data(), a.data() + a.bytes(), b.data());
}

template <class Element>
Tensor vector_of(Type type, const std::vector<Element>& elements) {
  Tensor tensor(type, {std::ssize(elements)});
  std::ranges::copy(elements, tensor.elements<Element>().begin());
  return tensor;
}

inline Tensor floats(const std::vector<float>& elements) { return vector_of(Type::f32, elements); }
inline Tensor integers(const std::vector<std::int64_t>& elements) { return vector_of(Type::i64, elements); }

inline TensorView view_of(const Tensor& tensor) { return {tensor.data(), tensor.type(), tensor.shape()}; }

inline BuildOptions untuned(const Device& device) { return {.device = device, .tune_seconds = 0}; }

inline Tensor logits(const Engine& engine, const Tensors& inputs) {
  return engine.create_context().run(inputs).at("logits");
}

}  // namespace netrun::testing

#define GPU_TEST(name) \
  TEST_CASE((name) * doctest::test_suite("gpu") * doctest::skip(!netrun::backend::cuda::has_gpu()))

/// Defines `function`, which takes a device's name, and runs it as a test on the CPU and on the GPU.
/// doctest may name a test by its line, so the second needs a namespace.
#define DEVICE_TEST(function, name)                \
  void function(const char* device_name);          \
  TEST_CASE(name) { function("cpu"); }             \
  namespace on_gpu {                               \
  GPU_TEST(name " on a GPU") { function("cuda"); } \
  }                                                \
  void function(const char* device_name)
