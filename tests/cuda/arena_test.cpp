#include <doctest/doctest.h>

#include "tests/cuda/checks.h"

namespace netrun::testing {

TEST_CASE("an example's arena is at most 1.25 times the most that is live at once") {
  for (const std::string name : {"resnet50", "mobilenet_v2", "efficientnet_b0", "vit"}) {
    const backend::Engine engine = hopper_engine(
        frontend::compile_file(NETRUN_SOURCE_DIR "/examples/" + name + ".net", {.weights = "random"}).graph);
    for (const std::int64_t batch : {1, 64}) {
      CAPTURE(name);
      CAPTURE(batch);
      const backend::MemoryPlan memory = engine.plan({{"batch", batch}})->memory;
      CHECK(memory.peak_bytes > 0);
      CHECK(4 * memory.arena_bytes <= 5 * memory.peak_bytes);
    }
  }
}

}  // namespace netrun::testing
