#include "frontend/frontend.h"
#include "frontend/library_files.h"
#include "ir/verifier.h"
#include "tests/fuzz/text_mutation.h"

namespace netrun::fuzz {

/// The script may read only what lies in the working directory, and the graph that it gives must be sound.
void read(std::string_view input) {
  static const frontend::Options options{.confinement = io::Confinement(std::vector<std::string>{"."})};
  ir::verify(frontend::compile_string(std::string(input), options, "fuzzed.net").graph);
}

std::string mutate(std::string input, Random& random) {
  const auto library = frontend::library_files();
  return mutate_text(std::move(input), random, random.pick(library).text);
}

}  // namespace netrun::fuzz
