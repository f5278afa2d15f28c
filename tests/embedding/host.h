#pragma once

#include <netrun/netrun.h>

#include <cstdlib>
#include <cstring>

#include "backend/cuda/driver.h"

namespace netrun::testing {

/// What a host program has of its own on a device: a stream, and buffers. For one thread.
class Host {
 public:
  explicit Host(const Device& device) : is_gpu_(device.ordinal().has_value()) {
    if (!is_gpu_) return;
    CUcontext context = nullptr;
    must(cuda().cuDeviceGet(&gpu_, *device.ordinal()));
    must(cuda().cuDevicePrimaryCtxRetain(&context, gpu_));
    must(cuda().cuCtxPushCurrent(context));
    must(cuda().cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING));
  }

  ~Host() {
    for (void* memory : owned_) release(memory);
    if (!is_gpu_) return;
    CUcontext context = nullptr;
    cuda().cuStreamDestroy(stream_);
    cuda().cuCtxPopCurrent(&context);
    cuda().cuDevicePrimaryCtxRelease(gpu_);
  }

  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;

  static const backend::cuda::Driver& cuda() { return backend::cuda::driver(); }
  static void must(CUresult result) { backend::cuda::check(result, "act as the host"); }

  CUstream stream() const { return stream_; }

  /// With no byte to spare, and aligned to 256.
  void* allocate(std::size_t bytes) const {
    if (!is_gpu_) return std::aligned_alloc(256, (bytes + 255) / 256 * 256);
    CUdeviceptr address = 0;
    must(cuda().cuMemAlloc(&address, bytes));
    return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  }

  void release(void* memory) const {
    is_gpu_ ? void(cuda().cuMemFree(address_of(memory))) : std::free(memory);
  }

  /// A buffer that lasts as long as the host.
  TensorView buffer(const TensorInfo& port) {
    return {owned_.emplace_back(allocate(port.bytes)), port.type, port.shape};
  }

  TensorView upload(const Tensor& tensor) {
    TensorView view = buffer({.type = tensor.type(), .shape = tensor.shape(), .bytes = tensor.bytes()});
    write(view, tensor);
    return view;
  }

  TensorViews upload(const Tensors& tensors) {
    TensorViews views;
    for (const auto& [name, tensor] : tensors) views[name] = upload(tensor);
    return views;
  }

  TensorViews outputs_for(Context& context, const TensorViews& inputs) {
    TensorViews views;
    const auto ports = context.ports(inputs);
    for (const TensorInfo& port : ports->outputs) views[port.name] = buffer(port);
    return views;
  }

  /// These two go in the order of the stream, and wait for it.
  void write(const TensorView& view, const Tensor& tensor) const {
    copy(view.data, tensor.data(), tensor.bytes());
  }
  Tensor read(const TensorView& view) const {
    Tensor tensor(view.type, view.shape);
    copy(tensor.data(), view.data, tensor.bytes());
    return tensor;
  }

  void wait() const {
    if (is_gpu_) must(cuda().cuStreamSynchronize(stream_));
  }

 private:
  static CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

  void copy(void* to, const void* from, std::size_t bytes) const {
    is_gpu_ ? must(cuda().cuMemcpyAsync(address_of(to), address_of(from), bytes, stream_))
            : void(std::memcpy(to, from, bytes));
    wait();
  }

  bool is_gpu_;
  CUdevice gpu_ = 0;
  CUstream stream_ = nullptr;
  std::vector<void*> owned_;
};

}  // namespace netrun::testing
