#pragma once

#include <netrun/netrun.h>

#include <atomic>
#include <functional>
#include <limits>

#include "tests/embedding/host.h"

namespace netrun::testing {

/// Counts what is in use, and has room for `limit` bytes.
class CountingAllocator final : public Allocator {
 public:
  explicit CountingAllocator(const char* device_name) : host_(Device::open(device_name)) {}

  void* allocate(std::size_t bytes, std::size_t /*alignment*/) override {
    if (on_allocate) on_allocate();
    if (in_use + bytes > limit) return nullptr;
    in_use += bytes;
    ++calls;
    return host_.allocate(bytes);
  }

  void release(void* memory, std::size_t bytes) noexcept override {
    in_use -= bytes;
    host_.release(memory);
  }

  std::atomic<std::size_t> in_use = 0;
  std::atomic<int> calls = 0;
  std::size_t limit = std::numeric_limits<std::size_t>::max();
  std::function<void()> on_allocate;

 private:
  Host host_;
};

}  // namespace netrun::testing
