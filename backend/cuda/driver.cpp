#include "backend/cuda/driver.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <netrun/error.h>

namespace netrun::backend::cuda {
namespace {

template <class Function>
void resolve(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr) {
    throw Error(fmt::format("the NVIDIA driver lacks {}; netrun needs one that supports CUDA 13", name));
  }
}

Driver load_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) throw Error(fmt::format("cannot load the NVIDIA driver: {}", dlerror()));
  Driver functions;
  // The second level lets cuda.h turn a name into its versioned symbol, such as cuMemAlloc_v2.
#define NETRUN_SYMBOL(name) #name
#define NETRUN_RESOLVE(name) resolve(library, NETRUN_SYMBOL(name), functions.name);
  NETRUN_DRIVER_FUNCTIONS(NETRUN_RESOLVE)
  return functions;
}

}  // namespace

const Driver& driver() {
  static const Driver functions = load_driver();
  return functions;
}

void check(CUresult result, std::string_view action) {
  if (result == CUDA_SUCCESS) return;
  const char* cause = nullptr;
  driver().cuGetErrorString(result, &cause);
  const std::string message =
      fmt::format("cannot {}: {} (CUDA error {})", action, cause != nullptr ? cause : "unknown cause",
                  static_cast<int>(result));
  if (result == CUDA_ERROR_OUT_OF_MEMORY) throw OutOfMemory(message);
  throw Error(message);
}

}  // namespace netrun::backend::cuda
