#include "backend/cuda/context.h"

#include <fmt/format.h>
#include <netrun/error.h>

#include <array>
#include <utility>

namespace netrun::backend::cuda {
namespace {

CUdevice find_device(int ordinal) {
  check(driver().cuInit(0), "start the NVIDIA driver");
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "count the GPUs");
  if (ordinal < 0 || ordinal >= count) {
    throw Error(fmt::format("there is no GPU {}: this machine has {}, numbered from 0", ordinal, count));
  }
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, ordinal), "open the GPU");
  return device;
}

std::string name_of(CUdevice device) {
  std::array<char, 256> name{};
  check(driver().cuDeviceGetName(name.data(), name.size(), device), "query the GPU");
  return name.data();
}

Hardware hardware_of(CUdevice device) {
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, which, device), "query the GPU");
    return value;
  };
  return {
      .architecture = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                      attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
      .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
      .l2_bytes = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
      .clock_khz = attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
      .memory_clock_khz = attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE),
      .memory_bus_bits = attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH),
  };
}

}  // namespace

// A failure here shows in the next call, which finds no context; throwing would not suit destructors.
Context::Scope::Scope(const Context& context) {
  driver().cuCtxPushCurrent(context.context_);
  driver().cuThreadExchangeStreamCaptureMode(&mode_);
}

Context::Scope::~Scope() {
  driver().cuThreadExchangeStreamCaptureMode(&mode_);
  CUcontext popped = nullptr;
  driver().cuCtxPopCurrent(&popped);
}

Context::Context(int ordinal, std::optional<int> architecture)
    : device_(find_device(ordinal)), name_(name_of(device_)) {
  Hardware hardware = hardware_of(device_);
  const int own = std::exchange(hardware.architecture, architecture.value_or(hardware.architecture));
  const bool is_later = own != hardware.architecture;
  target_ = make_target(hardware);
  // Hopper's own instructions exist on no other GPU.
  if (own < hardware.architecture || (is_later && target_.is_hopper()))
    throw Error(fmt::format("{} is sm_{}, and cannot run code for sm_{}", name_, own, hardware.architecture));
  if (is_later) name_ += fmt::format(" as sm_{}", hardware.architecture);
  compiler_ = std::make_shared<Compiler>(hardware.architecture, is_later);
  check(driver().cuDevicePrimaryCtxRetain(&context_, device_), "open the GPU");
}

Context::~Context() {
  {
    const Scope scope(*this);
    for (const auto& [source, module] : modules_) driver().cuModuleUnload(module.handle);
  }
  driver().cuDevicePrimaryCtxRelease(device_);
}

CUfunction Context::kernel(const std::string& source) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = modules_.find(source); found != modules_.end()) return found->second.kernel;
  Module module;
  check(driver().cuModuleLoadData(&module.handle, compiler_->code(source).data()), "load a kernel");
  check(driver().cuModuleGetFunction(&module.kernel, module.handle, "kernel"), "load a kernel");
  int static_bytes = 0;
  check(driver().cuFuncGetAttribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, module.kernel),
        "query a kernel");
  check(driver().cuFuncSetAttribute(module.kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                    static_cast<int>(target_.shared_bytes) - static_bytes),
        "give a kernel shared memory");
  modules_.emplace(source, module);
  return module.kernel;
}

}  // namespace netrun::backend::cuda
