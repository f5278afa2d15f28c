#include <malloc.h>
#include <omp.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "tests/embedding/counting_allocator.h"
#include "tests/embedding/fixture.h"

namespace netrun::testing {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr bool is_sanitized = true;
#else
constexpr bool is_sanitized = false;
#endif

/// A count of mappings would miss a leak, since Linux joins those that touch.
std::size_t writable_bytes() {
  std::size_t bytes = 0;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    std::size_t begin = 0;
    std::size_t end = 0;
    char dash = 0;
    std::string access;
    std::istringstream(line) >> std::hex >> begin >> dash >> end >> access;
    if (access.starts_with("rw")) bytes += end - begin;
  }
  REQUIRE(bytes > 0);
  return bytes;
}

struct Footprint {
  std::size_t heap_bytes = mallinfo2().uordblks + mallinfo2().hblkhd;
  std::size_t mapped_bytes = writable_bytes();
  std::size_t bytes_beside_heap = mapped_bytes - mallinfo2().arena - mallinfo2().hblkhd;
  std::ptrdiff_t files = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
};

/// glibc keeps freed blocks for each thread, and counts them as in use.
class OneThread {
 public:
  OneThread() { omp_set_num_threads(1); }
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;
  ~OneThread() { omp_set_num_threads(threads_); }

 private:
  int threads_ = omp_get_max_threads();
};

DEVICE_TEST(stays_flat, "memory is flat over 1,000 cycles of load, run and destroy") {
  constexpr std::size_t cycles = 1000;
  const Scratch scratch;
  const auto allocator = std::make_shared<CountingAllocator>(device_name);
  const Device device = Device::open(device_name, allocator);
  const Network network = Network::from_string(
      "input x: f16[2, 64]\nweights w = random\nprecision f16\noutput logits = Linear(x, w.fc, 64) |> relu");
  const Tensors inputs = network.random_inputs();
  network.build(untuned(device)).save(scratch / "tiny.engine");
  const auto cycle = [&](std::size_t count) {
    for (std::size_t i = 0; i < count; ++i)
      logits(Engine::load(scratch / "tiny.engine", {.device = device}), inputs);
  };
  const OneThread one_thread;
  cycle(50);
  const Footprint before;
  cycle(cycles);
  const Footprint after;
  CHECK(after.files <= before.files);
  CHECK(allocator->in_use == 0);
  // AddressSanitizer holds freed memory back on purpose, and reports leaks itself at the exit.
  if (is_sanitized) return;
  // Each cycle would leak at least the least block that malloc gives, or a page.
  CHECK(after.heap_bytes < before.heap_bytes + (cycles * 32));
  CHECK(after.bytes_beside_heap < before.bytes_beside_heap + (cycles * getpagesize() / 2));
}

}  // namespace
}  // namespace netrun::testing
