#include "backend/cuda/plugin/offer.h"

#include <cublas_v2.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "backend/cuda/launch.h"
#include "backend/cuda/plugin/source.h"
#include "backend/cuda/stream.h"
#include "backend/cuda/vendor/cudnn_api.h"
#include "backend/cuda/vendor/library.h"
#include "backend/plugin/lowering.h"

namespace netrun::backend::cuda {
namespace {

// NOLINTBEGIN(readability-identifier-naming): the library's names
struct CublasFunctions {
  Library library{"libcublas.so.13"};
  NETRUN_LIBRARY_FUNCTION(cublasCreate_v2);
  NETRUN_LIBRARY_FUNCTION(cublasDestroy_v2);
  NETRUN_LIBRARY_FUNCTION(cublasGetStatusString);
  NETRUN_LIBRARY_FUNCTION(cublasSetStream_v2);
};
// NOLINTEND(readability-identifier-naming)

/// A stream's handle, for `stream_resource`. Our own tactics use cuBLASLt, which has another.
class CublasHandle {
 public:
  explicit CublasHandle(CUstream_st* stream) {
    static const CublasFunctions api;
    const auto check = [](cublasStatus_t status) {
      if (status != CUBLAS_STATUS_SUCCESS)
        throw Unsupported(fmt::format("cuBLAS cannot start: {}", api.cublasGetStatusString(status)));
    };
    cublasHandle_t handle = nullptr;
    check(api.cublasCreate_v2(&handle));
    handle_.reset(handle, api.cublasDestroy_v2);
    check(api.cublasSetStream_v2(handle, stream));
  }

  cublasHandle_t get() const { return handle_.get(); }

 private:
  std::shared_ptr<cublasContext> handle_;
};

template <class Handle>
std::shared_ptr<void> share_handle(Stream& stream) {
  const Context::Scope scope(context_of(stream));
  void* handle = stream_resource<Handle>(stream).get();
  return {stream_slot(stream, typeid(Handle)), handle};
}

void equip(Stream& stream, ir::PluginPlace& place) {
  place.sources.cublas = [&stream] { return share_handle<CublasHandle>(stream); };
  place.sources.cudnn = [&stream] { return share_handle<cudnn::Handle>(stream); };
  place.enter = [&context = context_of(stream)] { return std::make_shared<Context::Scope>(context); };
}

/// One `cuda(...)` block that is launched.
struct InlineLaunch {
  ir::InlineKernel kernel;
  InlineSource source;

  /// Nothing for an empty grid. Throws for what no GPU can launch.
  std::optional<LaunchShape> shape_at(const ir::Dims& dims, std::size_t most_shared) const {
    std::vector<std::int64_t> grid = values(kernel.grid, dims);
    std::vector<std::int64_t> block = values(kernel.block, dims);
    const std::int64_t shared = kernel.shared_bytes.at(dims);
    if (std::ranges::count(grid, 0) > 0) return std::nullopt;
    const std::string given = fmt::format("grid = {}, block = {}, shared = {}", grid, block, shared);
    grid.resize(3, 1);
    block.resize(3, 1);
    const auto require = [&](bool holds, const std::string& rule) {
      if (holds) return;
      throw Error(Diagnostic{.message = fmt::format("cannot launch with {}: {}", given, rule),
                             .file = kernel.path,
                             .line = kernel.line,
                             .column = kernel.column});
    };
    require(grid[0] <= INT_MAX && std::max(grid[1], grid[2]) <= 65535,
            "a grid is below 2 ** 31 along x, and below 65536 along y and z");
    const std::int64_t threads = volume(kernel.block).at(dims);
    require(threads >= 1 && threads <= 1024 && block[2] <= 64,
            "a block has 1 to 1024 threads, and 64 at most along z");
    require(std::cmp_less_equal(shared, most_shared),
            fmt::format("a block has {} bytes at most", most_shared));
    const auto narrow = [](std::int64_t extent) { return static_cast<unsigned>(extent); };
    return LaunchShape{.grid = {narrow(grid[0]), narrow(grid[1]), narrow(grid[2])},
                       .threads = narrow(block[0]),
                       .shared_bytes = static_cast<std::size_t>(shared),
                       .thread_layers = {narrow(block[1]), narrow(block[2])}};
  }

  Launch bind(const std::vector<void*>& addresses, const Bindings& bindings, Stream& stream) const {
    const std::optional<LaunchShape> shape =
        shape_at(bindings.dims, context_of(stream).target().shared_bytes);
    if (!shape) return [] {};
    Arguments arguments;
    for (void* address : addresses) arguments.add(address);
    arguments.add(bindings.workspace).add(bindings.fault).add(bindings.fault_code);
    for (const ir::Extent& extent : source.extents) arguments.add(extent.at(bindings.dims));
    return bind_kernel(stream, source.text, *shape, std::move(arguments));
  }
};

Tactic inline_tactic(const PluginStep& step, bool is_general, const Target& target) {
  Tactic tactic = step.tactic;
  tactic.name = "cuda";
  std::vector<InlineLaunch> parts;
  for (const ir::InlineKernel& kernel : step.call.kernels) {
    if (!kernel.is_launched()) continue;
    parts.push_back({kernel, write_inline_source(step, kernel)});
    tactic.sources.push_back(parts.back().source.text);
    tactic.workspace = std::max<std::size_t>(tactic.workspace, kernel.workspace_bytes.bounds().max);
    // So that building without a GPU reports it too.
    if (!is_general) parts.back().shape_at({}, target.shared_bytes);
  }
  tactic.bind = [step, parts](const Bindings& bindings, Stream& stream) -> Launch {
    std::vector<Launch> launches;
    for (const InlineLaunch& part : parts)
      launches.push_back(part.bind(step.addresses(bindings), bindings, stream));
    return in_turn(std::move(launches));
  };
  return tactic;
}

}  // namespace

std::vector<Tactic> offer_plugin(const Step& step, const Target& target, Device& device) {
  const std::optional<PluginStep> plugin = PluginStep::of(step, target.limits);
  if (!plugin) return {};
  if (code_for(plugin->node, true) == PluginCode::inline_cuda)
    return {inline_tactic(*plugin, step.is_general(), target)};
  return offer_plugin_class(*plugin, device, {.equip = equip, .native_stream = native_stream});
}

}  // namespace netrun::backend::cuda
