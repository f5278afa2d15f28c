#include "tests/backend/fixture.h"

namespace netrun::backend::test {
namespace {

/// As in a network: each moment makes a tensor, most are read next, and some skip ahead.
std::vector<Block> random_blocks(int seed) {
  ir::test::Random random(seed);
  std::vector<Block> blocks;
  const int count = 1 + random.below(80);
  for (int time = 0; time < count; ++time) {
    const int life = random.below(4) == 0 ? 1 + random.below(12) : 1;
    const auto bytes = static_cast<std::size_t>(random.between(0, 4000) << random.below(8));
    blocks.push_back({bytes, time, time + life});
    if (random.below(5) == 0)
      blocks.push_back({static_cast<std::size_t>(random.between(1, 50000)), time, time});
  }
  return blocks;
}

}  // namespace

TEST_CASE("live blocks never overlap, and the arena stays near the peak") {
  for (int seed = 0; seed < 500; ++seed) {
    CAPTURE(seed);
    const std::vector<Block> blocks = random_blocks(seed);
    const Arena arena = pack_blocks(blocks);
    std::size_t peak = 0;
    for (int time = 0; time < 100; ++time) {
      std::map<std::size_t, std::size_t> live;
      std::size_t total = 0;
      for (std::size_t i = 0; i < blocks.size(); ++i) {
        if (blocks[i].bytes == 0 || time < blocks[i].first || time > blocks[i].last) continue;
        REQUIRE(live.emplace(arena.offsets[i], blocks[i].bytes).second);
        total += align_block(blocks[i].bytes);
      }
      std::size_t end = 0;
      for (const auto& [offset, bytes] : live) {
        REQUIRE((offset >= end && offset % 1024 == 0));
        end = offset + bytes;
      }
      REQUIRE(end <= arena.bytes);
      peak = std::max(peak, total);
    }
    CHECK(arena.peak_bytes == peak);
    CHECK(4 * arena.bytes <= 5 * peak);
  }
}

TEST_CASE("a chain keeps returning to the memory that it has just freed") {
  std::vector<Block> blocks{{1 << 20, 0, 1}};
  for (int time = 1; time < 20; ++time) blocks.push_back({4096, time, time + 1});
  const Arena arena = pack_blocks(blocks);
  CHECK(std::set(arena.offsets.begin() + 2, arena.offsets.end()).size() == 2);
}

}  // namespace netrun::backend::test
