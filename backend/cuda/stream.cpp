#include "backend/cuda/stream.h"

#include <map>
#include <utility>

#include "backend/cuda/launch.h"

namespace netrun::backend::cuda {
namespace {

/// Owns a driver handle, and releases it inside its context.
template <class Handle>
std::shared_ptr<Handle> own(Handle* handle, CUresult (*release)(Handle*), std::shared_ptr<Context> context) {
  return {handle, [release, context = std::move(context)](Handle* owned) {
            const Context::Scope scope(*context);
            release(owned);
          }};
}

class GraphRecording : public Recording {
 public:
  GraphRecording(const std::shared_ptr<Context>& context, std::shared_ptr<CUstream_st> stream,
                 std::vector<Launch> launches)
      : context_(context), stream_(std::move(stream)), launches_(std::move(launches)) {
    const Context::Scope scope(*context_);
    CUgraphExec runnable = nullptr;
    check(driver().cuGraphInstantiate(&runnable, capture().get(), 0), "prepare a CUDA graph");
    graph_ = own(runnable, driver().cuGraphExecDestroy, context_);
  }

  void enqueue() override {
    const Context::Scope scope(*context_);
    launch();
  }

  double time(int replays) override {
    const Context::Scope scope(*context_);
    const auto start = record_event();
    for (int replay = 0; replay < replays; ++replay) launch();
    const auto end = record_event();
    check(driver().cuEventSynchronize(end.get()), "run on the GPU");
    float milliseconds = 0;
    check(driver().cuEventElapsedTime(&milliseconds, start.get(), end.get()), "read the GPU's clock");
    return static_cast<double>(milliseconds) / replays;
  }

 private:
  std::shared_ptr<CUgraph_st> capture() {
    // Relaxed, since libraries load their kernels on first use, and other threads go on with their work.
    check(driver().cuStreamBeginCapture(stream_.get(), CU_STREAM_CAPTURE_MODE_RELAXED),
          "record a CUDA graph");
    CUgraph graph = nullptr;
    try {
      for (const Launch& launch : launches_) launch();
    } catch (...) {
      if (driver().cuStreamEndCapture(stream_.get(), &graph) == CUDA_SUCCESS) driver().cuGraphDestroy(graph);
      throw;
    }
    check(driver().cuStreamEndCapture(stream_.get(), &graph), "record a CUDA graph");
    return own(graph, driver().cuGraphDestroy, context_);
  }

  std::shared_ptr<CUevent_st> record_event() {
    CUevent handle = nullptr;
    check(driver().cuEventCreate(&handle, CU_EVENT_DEFAULT), "create an event");
    auto event = own(handle, driver().cuEventDestroy, context_);
    check(driver().cuEventRecord(handle, stream_.get()), "record an event");
    return event;
  }

  void launch() { check(driver().cuGraphLaunch(graph_.get(), stream_.get()), "launch a CUDA graph"); }

  std::shared_ptr<Context> context_;
  std::shared_ptr<CUstream_st> stream_;
  /// Kept because a library's launch owns the plan that its kernels belong to.
  std::vector<Launch> launches_;
  std::shared_ptr<CUgraphExec_st> graph_;
};

class GpuStream : public Stream {
 public:
  explicit GpuStream(std::shared_ptr<Context> context) : context_(std::move(context)) {
    const Context::Scope scope(*context_);
    CUstream handle = nullptr;
    check(driver().cuStreamCreate(&handle, CU_STREAM_NON_BLOCKING), "create a stream");
    stream_ = own(handle, driver().cuStreamDestroy, context_);
  }

  ~GpuStream() override {
    const Context::Scope scope(*context_);
    driver().cuStreamSynchronize(native());
    slots_.clear();
  }

  void upload(void* to, std::span<const std::byte> from) override {
    if (from.empty()) return;
    const Context::Scope scope(*context_);
    check(driver().cuMemcpyHtoDAsync(address(to), from.data(), from.size(), native()), "copy to the GPU");
    synchronize();
  }

  void download(std::span<std::byte> to, const void* from) override {
    if (to.empty()) return;
    const Context::Scope scope(*context_);
    check(driver().cuMemcpyDtoHAsync(to.data(), address(from), to.size(), native()), "copy from the GPU");
    synchronize();
  }

  void fill(void* to, std::byte value, std::size_t bytes) override {
    if (bytes == 0) return;
    const Context::Scope scope(*context_);
    check(driver().cuMemsetD8Async(address(to), std::to_integer<unsigned char>(value), bytes, native()),
          "fill GPU memory");
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    if (bytes == 0) return;
    const Context::Scope scope(*context_);
    check(driver().cuMemcpyDtoDAsync(address(to), address(from), bytes, native()), "copy within the GPU");
  }

  std::unique_ptr<Recording> record(std::vector<Launch> launches) override {
    return std::make_unique<GraphRecording>(context_, stream_, std::move(launches));
  }

  void synchronize() override {
    const Context::Scope scope(*context_);
    check(driver().cuStreamSynchronize(native()), "run on the GPU");
  }

  CUstream native() const { return stream_.get(); }
  Context& context() const { return *context_; }
  std::shared_ptr<void>& slot(std::type_index key) { return slots_[key]; }

 private:
  static CUdeviceptr address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

  std::shared_ptr<Context> context_;
  std::shared_ptr<CUstream_st> stream_;
  std::map<std::type_index, std::shared_ptr<void>> slots_;
};

}  // namespace

std::unique_ptr<Stream> make_stream(std::shared_ptr<Context> context) {
  return std::make_unique<GpuStream>(std::move(context));
}

Context& context_of(Stream& stream) { return dynamic_cast<GpuStream&>(stream).context(); }

CUstream_st* native_stream(Stream& stream) { return dynamic_cast<GpuStream&>(stream).native(); }

std::shared_ptr<void>& stream_slot(Stream& stream, std::type_index key) {
  return dynamic_cast<GpuStream&>(stream).slot(key);
}

}  // namespace netrun::backend::cuda
