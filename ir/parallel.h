#pragma once

#include <cstdint>
#include <functional>

// All threading goes through here. It runs on OpenMP, so it shares oneDNN's threads and obeys
// OMP_NUM_THREADS. Any thread may call it; a loop inside another's body runs on that body's thread.

namespace netrun::ir {

/// Calls `body(i)` for each i in [0, count), handing the next one to whichever thread is free.
/// If bodies throw, later ones may be skipped, and the exception of the lowest i is rethrown.
void parallel_for(std::int64_t count, const std::function<void(std::int64_t)>& body);

/// The same over pieces [begin, end) of `grain` items, for items that are too small to be jobs.
void parallel_for(std::int64_t count, std::int64_t grain,
                  const std::function<void(std::int64_t begin, std::int64_t end)>& body);

/// How many threads a loop may use.
int thread_count();

}  // namespace netrun::ir
