#include "io/wts.h"
#include "tests/fuzz/text_mutation.h"

namespace netrun::fuzz {

void read(std::string_view input) {
  for (const auto& [name, tensor] : io::read_wts(Pipe(input).path())) touch(tensor.data(), tensor.bytes());
}

std::string mutate(std::string input, Random& random) {
  return random.one_in(2) ? mutate_bytes(std::move(input)) : mutate_text(std::move(input), random);
}

}  // namespace netrun::fuzz
