#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "backend/cuda/context.h"

namespace netrun::backend::cuda {

/// A stream of our own, whose work may move to streams of the host program and still keeps its order. The
/// context must be current in every call.
class Queue {
 public:
  explicit Queue(const std::shared_ptr<Context>& context);

  /// For launches to be bound to and recorded on.
  CUstream native() const { return stream_.get(); }
  /// The same stream for work that runs now, once it has been put behind all earlier work.
  CUstream resume();

  /// Calls `work`, which enqueues on `host`, in order with all other work.
  void run_on(CUstream host, const std::function<void()>& work);
  /// Calls `work`, which enqueues on our own stream, as if it enqueued on `host`, which may be capturing.
  void run_beside(CUstream host, const std::function<void()>& work);
  /// Throws an `Error` if `host`, which is not capturing, is a stream of another GPU.
  void check_device(CUstream host) const;

  /// Set while a recording captures the stream, to take what `Stream::interrupt` is given.
  std::function<void(const std::function<void()>&)> on_interrupt;

 private:
  void order(CUstream first, CUstream second);

  CUdevice device_;
  std::shared_ptr<CUstream_st> stream_;
  /// Carries an order from one stream to another.
  std::shared_ptr<CUevent_st> baton_;
  /// Follows the latest work on a host's stream, which may itself be gone by the time that we need it.
  std::shared_ptr<CUevent_st> finished_;
  /// The id of the host's stream that has the latest work, if ours does not.
  std::optional<unsigned long long> away_;
};

bool is_capturing(CUstream stream);

std::shared_ptr<CUevent_st> create_event(const std::shared_ptr<Context>& context, unsigned flags);

}  // namespace netrun::backend::cuda
