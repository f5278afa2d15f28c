#include "backend/cuda/queue.h"

#include <fmt/format.h>
#include <netrun/error.h>

namespace netrun::backend::cuda {
namespace {

std::shared_ptr<CUstream_st> create_stream(const std::shared_ptr<Context>& context) {
  CUstream handle = nullptr;
  check(driver().cuStreamCreate(&handle, CU_STREAM_NON_BLOCKING), "create a stream");
  return own(handle, driver().cuStreamDestroy, context);
}

void wait_for(CUevent event, CUstream stream) {
  check(driver().cuStreamWaitEvent(stream, event, CU_EVENT_WAIT_DEFAULT), "order two streams");
}

}  // namespace

bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status{};
  check(driver().cuStreamIsCapturing(stream, &status), "use the given stream");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

std::shared_ptr<CUevent_st> create_event(const std::shared_ptr<Context>& context, unsigned flags) {
  CUevent handle = nullptr;
  check(driver().cuEventCreate(&handle, flags), "create an event");
  return own(handle, driver().cuEventDestroy, context);
}

Queue::Queue(const std::shared_ptr<Context>& context)
    : device_(context->device()),
      stream_(create_stream(context)),
      baton_(create_event(context, CU_EVENT_DISABLE_TIMING)),
      finished_(create_event(context, CU_EVENT_DISABLE_TIMING)) {}

CUstream Queue::resume() {
  // What is captured does not run now.
  if (away_ && !is_capturing(native())) {
    wait_for(finished_.get(), native());
    away_.reset();
  }
  return native();
}

void Queue::run_on(CUstream host, const std::function<void()>& work) {
  // Unlike a handle, an id is never reused, and tells the threads' default streams apart.
  unsigned long long id = 0;
  check(driver().cuStreamGetId(host, &id), "use the given stream");
  if (away_ != id) {
    check_device(host);
    away_ ? wait_for(finished_.get(), host) : order(native(), host);
  }
  work();
  check(driver().cuEventRecord(finished_.get(), host), "record an event");
  away_ = id;
}

void Queue::run_beside(CUstream host, const std::function<void()>& work) {
  order(host, native());
  try {
    work();
  } catch (...) {
    // A capture cannot end while our stream is still a part of it.
    order(native(), host);
    throw;
  }
  order(native(), host);
}

void Queue::order(CUstream first, CUstream second) {
  check(driver().cuEventRecord(baton_.get(), first), "order two streams");
  wait_for(baton_.get(), second);
}

void Queue::check_device(CUstream host) const {
  CUdevice device = 0;
  check(driver().cuStreamGetDevice(host, &device), "use the given stream");
  if (device != device_) {
    throw Error(fmt::format("the stream belongs to GPU {}, but the engine runs on GPU {}", device, device_));
  }
}

}  // namespace netrun::backend::cuda
