#include "io/npy.h"
#include "tests/fuzz/text_mutation.h"

namespace netrun::fuzz {

void read(std::string_view input) {
  const Tensor tensor = io::read_npy(Pipe(input).path());
  touch(tensor.data(), tensor.bytes());
}

/// Changes the header of version 1, and its length with it.
std::string mutate(std::string input, Random& random) {
  constexpr std::size_t length_at = 8;
  constexpr std::size_t header_at = 10;
  const std::size_t end = input.find('\n', header_at);
  if (end == std::string::npos || random.one_in(4)) return mutate_bytes(input);
  const std::string header = mutate_text(input.substr(header_at, end - header_at), random);
  input.replace(header_at, end - header_at, header);
  input[length_at] = static_cast<char>(header.size() + 1);
  input[length_at + 1] = static_cast<char>((header.size() + 1) >> 8);
  return input;
}

}  // namespace netrun::fuzz
