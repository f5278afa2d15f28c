#include "api/runtime/views.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "api/runtime/ports.h"
#include "backend/cuda/gpu.h"

namespace netrun::api {
namespace {

/// What `backend::Bindings` promises to kernels.
constexpr std::size_t gpu_alignment = 256;

[[noreturn]] void refuse(const ir::Port& port, std::string_view problem) {
  throw Error(ir::diagnose(port.location, fmt::format("the buffer of '{}' {}", port.name, problem)));
}

void check_address(const ir::Port& port, const void* data, std::size_t alignment) {
  if (data == nullptr) refuse(port, "is null");
  if (reinterpret_cast<std::uintptr_t>(data) % alignment != 0)
    refuse(port, fmt::format("starts at {}, which is not a multiple of {} bytes", data, alignment));
}

void check_on_gpu(const ir::Port& port, const void* data, std::size_t bytes, int ordinal) {
  check_address(port, data, 1);
  const auto memory = backend::cuda::find_gpu_memory(data);
  if (!memory) refuse(port, fmt::format("is in host memory, but the engine needs it on GPU {}", ordinal));
  if (memory->ordinal != ordinal && !memory->is_managed)
    refuse(port, fmt::format("is on GPU {}, but the engine runs on GPU {}", memory->ordinal, ordinal));
  check_address(port, data, gpu_alignment);
  if (memory->bytes < bytes)
    refuse(port, fmt::format("needs {} bytes, but its allocation ends after {}", bytes, memory->bytes));
}

const TensorView& find_output_view(const ir::Port& port, const TensorInfo& info, const TensorViews& outputs) {
  const auto found = outputs.find(port.name);
  if (found == outputs.end()) refuse(port, "was not given");
  const TensorView& view = found->second;
  if (view.type != info.type || view.shape != info.shape) {
    refuse(port, fmt::format("must be {}{}, but is {}{}", to_string(info.type), info.shape,
                             to_string(view.type), view.shape));
  }
  return view;
}

/// Gathers the ports one by one, inputs first.
class ViewChecker {
 public:
  explicit ViewChecker(const backend::Device& device) : gpu_(device.ordinal()) {}

  void add(const ir::Port& port, const TensorInfo& info, const TensorView& view, bool is_output) {
    if (info.bytes == 0) {
      addresses_.emplace_back();
      return;
    }
    const bool on_host = info.location == "host";
    gpu_ && !on_host ? check_on_gpu(port, view.data, info.bytes, *gpu_) : check_on_host(port, view);
    if (on_host && !is_output) {
      addresses_.emplace_back();
      return;
    }
    const auto start = reinterpret_cast<std::uintptr_t>(view.data);
    const Span span{&port, std::ssize(addresses_), start, start + info.bytes};
    if (port.alias) {
      if (view.data != addresses_[*port.alias].data)
        refuse(port, "must be that of the input that it updates");
      std::erase_if(spans_, [&](const Span& other) { return other.position == *port.alias; });
    }
    if (is_output) check_apart(span);
    spans_.push_back(span);
    addresses_.push_back({.data = view.data, .is_copied = on_host});
  }

  /// A port that the context holds.
  void add_kept() { addresses_.emplace_back(); }

  std::vector<backend::Address> finish() && { return std::move(addresses_); }

 private:
  struct Span {
    const ir::Port* port = nullptr;
    std::ptrdiff_t position = 0;
    std::uintptr_t start = 0;
    std::uintptr_t end = 0;
  };

  void check_apart(const Span& span) const {
    for (const Span& other : spans_) {
      if (span.start < other.end && other.start < span.end)
        refuse(*span.port, fmt::format("overlaps that of '{}'", other.port->name));
    }
  }

  std::optional<int> gpu_;
  std::vector<Span> spans_;
  std::vector<backend::Address> addresses_;
};

}  // namespace

void check_on_host(const ir::Port& port, const TensorView& view) {
  if (std::ranges::count(view.shape, 0) > 0) return;
  check_address(port, view.data, size_of(view.type));
  const auto memory = backend::cuda::find_gpu_memory(view.data);
  if (memory && !memory->is_managed)
    refuse(port, fmt::format("is on GPU {}, but the engine needs it in host memory", memory->ordinal));
}

std::vector<backend::Address> check_views(const backend::Plan& plan, const Ports& ports,
                                          const TensorViews& inputs, const TensorViews& outputs) {
  const ir::Graph& graph = plan.graph;
  for (const auto& [name, view] : outputs) find_output(graph, name);
  ViewChecker checker(*plan.device);
  for (std::size_t i = 0; const ir::Port& port : graph.inputs) {
    const TensorInfo& info = ports.inputs[i++];
    inputs.contains(port.name) ? checker.add(port, info, inputs.at(port.name), false) : checker.add_kept();
  }
  for (std::size_t i = 0; const ir::Port& port : graph.outputs) {
    const TensorInfo& info = ports.outputs[i++];
    const bool is_kept =
        port.alias && !inputs.contains(graph.inputs[*port.alias].name) && !outputs.contains(port.name);
    is_kept ? checker.add_kept() : checker.add(port, info, find_output_view(port, info, outputs), true);
  }
  return std::move(checker).finish();
}

}  // namespace netrun::api
