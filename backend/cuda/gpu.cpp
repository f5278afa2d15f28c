#include "backend/cuda/gpu.h"

#include <fmt/format.h>
#include <link.h>
#include <netrun/error.h>
#include <unistd.h>

#include <utility>

#include "backend/cuda/claims.h"
#include "backend/cuda/eight_bits.h"
#include "backend/cuda/last_axis.h"
#include "backend/cuda/plugin/offer.h"
#include "backend/cuda/providers.h"
#include "backend/cuda/stream.h"
#include "backend/fitting.h"
#include "backend/floor.h"
#include "backend/operands.h"
#include "backend/plugin/lowering.h"
#include "backend/plugin/tactics.h"

namespace netrun::backend::cuda {
namespace {

/// Lets providers and their libraries assume that the stream's context is current.
void run_in_context(Tactic& tactic) {
  if (tactic.resize) {
    tactic.resize = [resize = std::move(tactic.resize)](const ir::Dims& dims) {
      Tactic resized = resize(dims);
      run_in_context(resized);
      return resized;
    };
  }
  tactic.bind = [bind = std::move(tactic.bind)](const Bindings& bindings, Stream& stream) -> Launch {
    const Context& context = context_of(stream);
    const Context::Scope binding(context);
    return [&context, launch = bind(bindings, stream)] {
      const Context::Scope launching(context);
      launch();
    };
  };
}

using Offer = std::vector<Tactic> (*)(const Step&, const Target&);

/// For a library, which takes its sizes when a step is bound.
template <Offer offer>
std::vector<Tactic> by_shape(const Step& step, const Target& target) {
  return offer_by_shape(step, [target](const Step& fixed) { return offer(fixed, target); });
}

/// A provider that needs constant extents has nothing for a general step.
std::vector<Tactic> ask(Offer provider, const Step& step, const Target& target) {
  try {
    return provider(step, target);
  } catch (const ir::NotConstant&) {
    if (step.is_general()) return {};
    throw;
  }
}

/// Whether one of `tactics` leaves a generated kernel no chance. Estimating those takes writing them, which
/// is slow. They multiply without the tensor cores, and spend several instructions on each product.
bool outclasses_formulas(std::span<const Tactic> tactics, const Step& step, const Target& target) {
  constexpr double instructions_per_product = 4;
  const auto is_kept = [&](const Tactic& tactic) { return tactic.is_general || !step.is_general(); };
  if (std::ranges::none_of(tactics, is_kept)) return false;
  const Work work = work_of(typical_step(step).region);
  const double least_us =
      instructions_per_product * work.matrix_operations / target.limits.scalar_operations_per_us;
  return std::ranges::any_of(
      tactics, [&](const Tactic& tactic) { return is_kept(tactic) && 2 * tactic.estimated_us < least_us; });
}

std::vector<Tactic> ask_providers(const Step& step, const Target& target,
                                  const std::function<bool(const Tactic&)>& is_wanted) {
  std::vector<Tactic> tactics;
  for (const Offer provider : std::initializer_list<Offer>{
           offer_hopper, offer_chain, offer_attention, offer_norm, offer_last_axis, offer_formula, offer_rows,
           by_shape<offer_cudnn>, offer_cudnn_attention, by_shape<offer_cublas>}) {
    if (provider == offer_formula && outclasses_formulas(tactics, step, target)) continue;
    std::ranges::move(ask(provider, step, target), std::back_inserter(tactics));
    if (std::ranges::any_of(tactics, is_wanted)) break;
  }
  return tactics;
}

/// Plans and compiles for an architecture.
class TargetDevice : public Device {
 public:
  TargetDevice(const Target& target, std::shared_ptr<Compiler> compiler)
      : target_(target), compiler_(std::move(compiler)) {}

  std::string target() const override { return fmt::format("sm_{}", target_.architecture); }
  std::string name() const override { return target(); }
  bool can_run() const override { return false; }
  Limits limits() const override { return target_.limits; }

  std::optional<CallLayouts> claim(const ir::Graph& graph, const ir::Node& call) const override {
    return ir::is_plugin(call) ? claim_plugin(graph, call, true) : claim_call(graph, call, target_);
  }

  std::vector<int> choose_eight_bits(const ir::Graph& graph, std::vector<int> allowed) const override {
    return faster_in_eight_bits(graph, std::move(allowed), target_);
  }

  std::vector<Tactic> offer(const Step& step) const override {
    return offer_until(step, [](const Tactic&) { return false; });
  }

  std::vector<Tactic> offer_until(const Step& step,
                                  const std::function<bool(const Tactic&)>& is_wanted) const override {
    std::vector<Tactic> tactics;
    if (const ir::Node* node = unfused_node(step)) {
      tactics = offer_primitive(step, *node, target_);
    } else if (has_plugin(step)) {
      // Offering changes nothing, but a plugin allocates once it is bound.
      tactics = offer_plugin(step, target_, const_cast<TargetDevice&>(*this));
    } else {
      tactics = ask_providers(step, target_, is_wanted);
    }
    std::ranges::for_each(tactics, run_in_context);
    return tactics;
  }

  Binaries compile(std::span<const std::string> sources) override { return compiler_->compile(sources); }
  void adopt(const Binaries& binaries) override { compiler_->adopt(binaries); }

  Buffer allocate(std::size_t /*bytes*/) override { throw cannot_run(); }
  std::unique_ptr<Stream> create_stream() override { throw cannot_run(); }

 private:
  Error cannot_run() const {
    return Error(fmt::format("this engine was only built for {}; save it, and load it on a GPU", target()));
  }

  Target target_;
  std::shared_ptr<Compiler> compiler_;
};

/// Runs as well.
class Gpu : public TargetDevice {
 public:
  Gpu(const std::shared_ptr<Context>& context, int ordinal, Allocate allocate)
      : TargetDevice(context->target(), context->compiler()),
        context_(context),
        ordinal_(ordinal),
        allocate_(std::move(allocate)) {}

  std::string name() const override { return context_->name(); }
  bool can_run() const override { return true; }
  std::optional<int> ordinal() const override { return ordinal_; }

  /// Loads the code too, so that no shape has to wait for that.
  Binaries compile(std::span<const std::string> sources) override {
    Binaries binaries = TargetDevice::compile(sources);
    const Context::Scope scope(*context_);
    for (const std::string& source : sources) context_->kernel(source);
    return binaries;
  }

  Buffer allocate(std::size_t bytes) override {
    const Context::Scope scope(*context_);
    if (allocate_) return allocate_(bytes);
    CUdeviceptr address = 0;
    check(driver().cuMemAlloc(&address, std::max<std::size_t>(bytes, 1)),
          fmt::format("allocate {} bytes on the GPU", bytes));
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return {reinterpret_cast<std::byte*>(address), [context = context_, address](std::byte*) {
              const Context::Scope freeing(*context);
              driver().cuMemFree(address);
            }};
  }

  std::unique_ptr<Stream> create_stream() override { return make_stream(context_); }

 private:
  std::shared_ptr<Context> context_;
  int ordinal_;
  Allocate allocate_;
};

/// Looks through the loaded libraries alone, where `dlopen` would search the disk. Each buffer of each run
/// asks, and a Python process has hundreds, so it looks again only when one has been added.
bool is_driver_loaded() {
  struct Search {
    unsigned long long loads = 0;
    bool is_found = false;
  };
  thread_local Search last;
  if (last.is_found) return true;
  Search now;
  const auto visit = [](dl_phdr_info* library, std::size_t, void* search) {
    auto& [loads, is_found] = *static_cast<Search*>(search);
    loads = library->dlpi_adds;
    if (loads == last.loads) return 1;
    is_found = std::string_view(library->dlpi_name).find("/libcuda.so") != std::string_view::npos;
    return is_found ? 1 : 0;
  };
  dl_iterate_phdr(visit, &now);
  last = now;
  return now.is_found;
}

}  // namespace

bool has_gpu() {
  // The driver's device file, on Linux and under WSL.
  if (access("/dev/nvidiactl", F_OK) != 0 && access("/usr/lib/wsl/lib/libcuda.so.1", F_OK) != 0) return false;
  try {
    // CUDA_VISIBLE_DEVICES may hide every GPU.
    return driver().cuInit(0) != CUDA_ERROR_NO_DEVICE;
  } catch (const Error&) {
    return true;
  }
}

std::shared_ptr<Device> open_device(int ordinal, Allocate allocate, const std::string& architecture) {
  std::optional<int> older;
  if (!architecture.empty()) older = typical_target(architecture).architecture;
  return std::make_shared<Gpu>(std::make_shared<Context>(ordinal, older), ordinal, std::move(allocate));
}

std::optional<GpuMemory> find_gpu_memory(const void* address) {
  if (!is_driver_loaded()) return std::nullopt;
  unsigned kind = 0;
  int ordinal = 0;
  unsigned is_managed = 0;
  CUdeviceptr start = 0;
  std::size_t size = 0;
  std::array names{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                   CU_POINTER_ATTRIBUTE_IS_MANAGED, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                   CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void*, names.size()> values{&kind, &ordinal, &is_managed, &start, &size};
  const auto pointer = reinterpret_cast<CUdeviceptr>(address);
  // It fails only if nobody has started the driver, and then no memory is a GPU's.
  const CUresult result = driver().cuPointerGetAttributes(names.size(), names.data(), values.data(), pointer);
  if (result != CUDA_SUCCESS || (kind != CU_MEMORYTYPE_DEVICE && is_managed == 0)) return std::nullopt;
  return GpuMemory{ordinal, is_managed != 0, start + size - pointer};
}

std::shared_ptr<Device> open_target(const std::string& architecture) {
  return open_target(typical_target(architecture));
}

std::shared_ptr<Device> open_target(const Target& target) {
  return std::make_shared<TargetDevice>(target, std::make_shared<Compiler>(target.architecture));
}

}  // namespace netrun::backend::cuda
