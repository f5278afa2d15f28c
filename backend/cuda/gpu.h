#pragma once

#include <memory>
#include <string>

#include "backend/cuda/target.h"
#include "backend/device.h"

namespace netrun::backend::cuda {

/// Whether the machine has an NVIDIA GPU that this process may use, whether or not its driver works.
bool has_gpu();

/// Throws an `Error` that says why if the GPU cannot be used. With an `architecture` such as `sm_80`, it
/// runs the code of that older GPU.
std::shared_ptr<Device> open_device(int ordinal, Allocate allocate = {},
                                    const std::string& architecture = "");

/// What CUDA knows of an address.
struct GpuMemory {
  int ordinal = 0;
  /// Every GPU and the host can use it.
  bool is_managed = false;
  /// From there to the end of its allocation.
  std::size_t bytes = 0;
};

/// Nothing for the host's memory. It loads no driver.
std::optional<GpuMemory> find_gpu_memory(const void* address);

/// A device that plans and compiles for an architecture such as `sm_90`, and needs no driver.
std::shared_ptr<Device> open_target(const std::string& architecture);
std::shared_ptr<Device> open_target(const Target& target);

}  // namespace netrun::backend::cuda
