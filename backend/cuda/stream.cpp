#include "backend/cuda/stream.h"

#include <map>
#include <utility>

#include "backend/cuda/queue.h"
#include "backend/cuda/recording.h"

namespace netrun::backend::cuda {
namespace {

class GpuStream final : public Stream {
 public:
  explicit GpuStream(std::shared_ptr<Context> context) : context_(std::move(context)) {
    const Context::Scope scope(*context_);
    queue_ = std::make_shared<Queue>(context_);
  }

  ~GpuStream() override {
    const Context::Scope scope(*context_);
    drain();
    slots_.clear();
  }

  void upload(void* to, std::span<const std::byte> from) override {
    if (from.empty()) return;
    const Context::Scope scope(*context_);
    check(driver().cuMemcpyHtoDAsync(address(to), from.data(), from.size(), queue_->resume()),
          "copy to the GPU");
    synchronize();
  }

  void download(std::span<std::byte> to, const void* from) override {
    if (to.empty()) return;
    const Context::Scope scope(*context_);
    check(driver().cuMemcpyDtoHAsync(to.data(), address(from), to.size(), queue_->resume()),
          "copy from the GPU");
    synchronize();
  }

  void fill(void* to, std::byte value, std::size_t bytes) override {
    if (bytes == 0) return;
    const Context::Scope scope(*context_);
    check(
        driver().cuMemsetD8Async(address(to), std::to_integer<unsigned char>(value), bytes, queue_->resume()),
        "fill GPU memory");
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    if (bytes == 0) return;
    const Context::Scope scope(*context_);
    check(driver().cuMemcpyAsync(address(to), address(from), bytes, queue_->resume()), "copy memory");
  }

  void interrupt(const Launch& action) override {
    queue_->on_interrupt ? queue_->on_interrupt(action) : action();
  }

  std::unique_ptr<Recording> record(std::vector<Launch> launches) override {
    return record_graphs(context_, queue_, std::move(launches));
  }

  void synchronize() override {
    const Context::Scope scope(*context_);
    check(driver().cuStreamSynchronize(queue_->resume()), "run on the GPU");
  }

  void drain() noexcept override {
    try {
      synchronize();
    } catch (const Error&) {
      return;
    }
  }

  CUstream native() const { return queue_->native(); }
  Context& context() const { return *context_; }
  std::shared_ptr<void>& slot(std::type_index key) { return slots_[key]; }

 private:
  static CUdeviceptr address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

  std::shared_ptr<Context> context_;
  std::shared_ptr<Queue> queue_;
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
