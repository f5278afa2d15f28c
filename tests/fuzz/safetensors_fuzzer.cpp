#include <nlohmann/json.hpp>

#include "io/decode.h"
#include "io/safetensors.h"
#include "tests/fuzz/json_mutation.h"

namespace netrun::fuzz {

/// An input that starts as JSON does is an index of shards.
void read(std::string_view input) {
  const Pipe pipe(input);
  if (input.starts_with("{\"")) {
    io::read_shard_index(pipe.path());
  } else {
    for (const auto& [name, tensor] : io::read_safetensors(pipe.path())) touch(tensor.data(), tensor.bytes());
  }
}

/// Changes the header, and its length with it.
std::string mutate(std::string input, Random& random) {
  using nlohmann::json;
  std::uint64_t length = io::little_endian(input);
  if (input.size() < sizeof length || length > input.size() - sizeof length) return mutate_bytes(input);
  std::string header = input.substr(sizeof length, length);
  if (json tree = json::parse(header, nullptr, false); tree.is_discarded() || random.one_in(3)) {
    header = mutate_bytes(header);
  } else {
    mutate_json(tree, random);
    header = tree.dump(-1, ' ', false, json::error_handler_t::ignore);
  }
  input.replace(sizeof length, length, header);
  length = header.size();
  return input.replace(0, sizeof length, reinterpret_cast<const char*>(&length), sizeof length);
}

}  // namespace netrun::fuzz
