#include <fmt/format.h>
#include <netrun/device.h>

#include <charconv>

#include "api/runtime/state.h"
#include "backend/cpu/cpu.h"
#include "backend/cuda/gpu.h"

namespace netrun {
namespace {

std::optional<int> gpu_ordinal(std::string_view name) {
  constexpr std::string_view prefix = "cuda:";
  if (name == "cuda") return 0;
  if (!name.starts_with(prefix)) return std::nullopt;
  int ordinal = 0;
  const char* end = name.data() + name.size();
  const auto [stop, error] = std::from_chars(name.data() + prefix.size(), end, ordinal);
  if (error != std::errc() || stop != end || ordinal < 0) return std::nullopt;
  return ordinal;
}

backend::Buffer allocate_from(const std::shared_ptr<Allocator>& allocator, std::size_t bytes) {
  // What CUDA's own allocator gives, and so what the host's is likely to.
  constexpr std::size_t alignment = 256;
  bytes = std::max<std::size_t>(bytes, 1);
  void* memory = allocator->allocate(bytes, alignment);
  if (memory == nullptr)
    throw OutOfMemory(fmt::format("the host's allocator has no room for {} bytes", bytes));
  backend::Buffer buffer(static_cast<std::byte*>(memory),
                         [allocator, bytes](std::byte* data) { allocator->release(data, bytes); });
  if (reinterpret_cast<std::uintptr_t>(memory) % alignment != 0) {
    throw Error(
        fmt::format("the host's allocator returned {}, which is not a multiple of {}", memory, alignment));
  }
  return buffer;
}

std::shared_ptr<backend::Device> open_named(const std::string& name,
                                            const std::shared_ptr<Allocator>& allocator) {
  backend::Allocate allocate;
  if (allocator) allocate = std::bind_front(allocate_from, allocator);
  const std::optional<int> ordinal = name.empty() && backend::cuda::has_gpu() ? 0 : gpu_ordinal(name);
  return ordinal ? backend::cuda::open_device(*ordinal, allocate) : backend::cpu::open_device(allocate);
}

}  // namespace

Device::Device(std::shared_ptr<const State> state) : state_(std::move(state)) {}

Device Device::open(std::string_view name, std::shared_ptr<Allocator> allocator) {
  if (!is_name(name)) throw Error(fmt::format("'{}' is not a device; use cpu, cuda or cuda:N", name));
  return Device(std::make_shared<State>(
      std::async(std::launch::async, open_named, std::string(name), std::move(allocator))));
}

Device Device::target(const std::string& architecture) {
  std::promise<std::shared_ptr<backend::Device>> opened;
  opened.set_value(backend::cuda::open_target(architecture));
  return Device(std::make_shared<State>(opened.get_future()));
}

Device Device::open_as(std::string_view name, const std::string& architecture) {
  const std::optional<int> ordinal = name.empty() ? 0 : gpu_ordinal(name);
  if (!ordinal) throw Error(fmt::format("'{}' is not a GPU, so it cannot run as {}", name, architecture));
  return Device(std::make_shared<State>(
      std::async(std::launch::async, backend::cuda::open_device, *ordinal, nullptr, architecture)));
}

bool Device::is_name(std::string_view name) { return name.empty() || name == "cpu" || gpu_ordinal(name); }

std::string Device::name() const { return state_->device.get()->name(); }

std::optional<int> Device::ordinal() const { return state_->device.get()->ordinal(); }

}  // namespace netrun
