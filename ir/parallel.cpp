#include "ir/parallel.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>

namespace netrun::ir {

void parallel_for(std::int64_t count, const std::function<void(std::int64_t)>& body) {
  // A lone job stays outside any parallel region, so that its own loops get the threads.
  if (count <= 1 || omp_in_parallel() != 0) {
    for (std::int64_t i = 0; i < count; ++i) body(i);
    return;
  }
  std::mutex mutex;
  std::exception_ptr failure;
  std::atomic<std::int64_t> failed_at = count;
#pragma omp parallel for schedule(monotonic : dynamic)
  for (std::int64_t i = 0; i < count; ++i) {
    if (i > failed_at) continue;
    try {
      body(i);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (i < failed_at) {
        failed_at = i;
        failure = std::current_exception();
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

void parallel_for(std::int64_t count, std::int64_t grain,
                  const std::function<void(std::int64_t, std::int64_t)>& body) {
  parallel_for((count + grain - 1) / grain,
               [&](std::int64_t piece) { body(piece * grain, std::min(count, (piece + 1) * grain)); });
}

int thread_count() { return omp_get_max_threads(); }

}  // namespace netrun::ir
