#include <fmt/format.h>
#include <netrun/device.h>

#include <charconv>

#include "api/state.h"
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

std::shared_ptr<backend::Device> open_named(const std::string& name) {
  if (name.empty() && backend::cuda::has_gpu()) return backend::cuda::open_device(0);
  if (const std::optional<int> ordinal = gpu_ordinal(name)) return backend::cuda::open_device(*ordinal);
  return backend::cpu::open_device();
}

}  // namespace

Device::Device(std::shared_ptr<const State> state) : state_(std::move(state)) {}

Device Device::open(std::string_view name) {
  if (!is_name(name)) throw Error(fmt::format("'{}' is not a device; use cpu, cuda or cuda:N", name));
  return Device(std::make_shared<State>(std::async(std::launch::async, open_named, std::string(name))));
}

Device Device::target(const std::string& architecture) {
  std::promise<std::shared_ptr<backend::Device>> opened;
  opened.set_value(backend::cuda::open_target(architecture));
  return Device(std::make_shared<State>(opened.get_future()));
}

bool Device::is_name(std::string_view name) { return name.empty() || name == "cpu" || gpu_ordinal(name); }

std::string Device::name() const { return state_->device.get()->name(); }

}  // namespace netrun
