#include "backend/cpu/cpu.h"
#include "backend/engine/engine.h"
#include "frontend/frontend.h"
#include "tests/fuzz/text_mutation.h"

namespace netrun::fuzz {

/// Replays the file on the network that the seeds were recorded from.
void read(std::string_view input) {
  static const ir::Graph graph = frontend::compile_file(NETRUN_SOURCE_DIR "/tests/fuzz/replayed.net").graph;
  static const auto device = backend::cpu::open_device();
  const Pipe pipe(input);
  backend::Engine(graph, device, {.providers = {"netrun"}, .timing_cache = "", .tactics_file = pipe.path()})
      .build();
}

std::string mutate(std::string input, Random& random) {
  return random.one_in(3) ? mutate_bytes(std::move(input)) : mutate_text(std::move(input), random);
}

}  // namespace netrun::fuzz
