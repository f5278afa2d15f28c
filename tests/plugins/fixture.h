#pragma once

#include <doctest/doctest.h>
#include <netrun/netrun.h>
#include <netrun/plugin.h>

#include <functional>

#include "backend/cuda/gpu.h"

namespace netrun::testing {

using backend::cuda::has_gpu;

/// Registers a class for the length of a test.
template <class T>
class Registered {
 public:
  explicit Registered(const char* name) : id_{name} { REQUIRE(register_plugin(plugin::describe<T>(name))); }
  ~Registered() { deregister_plugin(id_); }
  Registered(const Registered&) = delete;
  Registered& operator=(const Registered&) = delete;

 private:
  PluginId id_;
};

inline BuildOptions on(const std::string& device, double tune_seconds = 0) {
  BuildOptions options;
  options.device = Device::open(device);
  options.tune_seconds = tune_seconds;
  return options;
}

/// 1, 2, 3 and so on.
inline Tensor counting(std::vector<std::int64_t> shape) {
  Tensor tensor(Type::f32, std::move(shape));
  for (float next = 1; float& element : tensor.elements<float>()) element = next++;
  return tensor;
}

using Floats = std::vector<float>;

inline Floats floats(const Tensor& tensor) {
  const Tensor converted = tensor.to(Type::f32);
  return {converted.elements<float>().begin(), converted.elements<float>().end()};
}

inline Tensors run(const std::string& script, const std::string& device, const Tensors& inputs) {
  return Network::from_string(script).build(on(device)).create_context().run(inputs);
}

inline doctest::String error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace netrun::testing

/// One test for the CPU and one for the GPU, whose body is given `device`. doctest may name a test after its
/// line, so the second has a namespace.
#define DEVICE_TEST(function, title)                                                      \
  void function(const std::string& device);                                               \
  TEST_CASE(title) { function("cpu"); }                                                   \
  namespace on_gpu {                                                                      \
  TEST_CASE(title " on a GPU" * doctest::test_suite("gpu") * doctest::skip(!has_gpu())) { \
    function("cuda");                                                                     \
  }                                                                                       \
  }                                                                                       \
  void function(const std::string& device)
