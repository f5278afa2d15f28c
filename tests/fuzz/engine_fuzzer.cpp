#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "backend/cache.h"
#include "backend/cpu/cpu.h"
#include "backend/engine/engine.h"
#include "io/decode.h"
#include "tests/fuzz/json_mutation.h"
#include "tests/fuzz/text_mutation.h"

// The mutator knows the format of docs/engines.md, and seals what it has changed with new checksums. So what
// is tested is the reader behind them, and each finding is an engine file that the command takes.

namespace netrun::fuzz {
namespace {

constexpr std::size_t sizes_at = 16;
constexpr std::size_t header_size = 64;
constexpr std::size_t alignment = 256;

struct Section {
  std::string kind;
  std::string checksum;
  std::string detail;
  std::string bytes;
};

std::size_t aligned(std::size_t offset) { return (offset + alignment - 1) / alignment * alignment; }

/// As many as can be made out.
std::vector<Section> unseal(const std::string& file) {
  std::vector<Section> sections;
  if (file.size() < header_size) return sections;
  const std::string index = file.substr(header_size, io::little_endian(file.substr(sizes_at + 8, 8)));
  std::istringstream lines(index);
  std::size_t offset = aligned(header_size + index.size());
  Section section;
  for (std::size_t size = 0; lines >> section.kind >> size >> section.checksum && offset <= file.size();) {
    std::getline(lines.ignore(), section.detail);
    section.bytes = file.substr(offset, size);
    offset = aligned(offset + section.bytes.size());
    sections.push_back(section);
  }
  return sections;
}

/// Images name other sections by their checksums.
void follow_checksum(std::vector<Section>& sections, const Section& changed) {
  const std::string checksum = backend::digest(changed.bytes);
  if (changed.checksum.size() != checksum.size()) return;
  for (Section& section : sections) {
    const std::size_t at = section.kind == "image" ? section.bytes.find(changed.checksum) : std::string::npos;
    if (at != std::string::npos) section.bytes.replace(at, checksum.size(), checksum);
  }
}

std::string index_of(const std::vector<Section>& sections) {
  std::string index;
  for (const auto& [kind, checksum, detail, bytes] : sections)
    index += fmt::format("{} {} {} {}\n", kind, bytes.size(), backend::digest(bytes), detail);
  return index;
}

std::string seal(const std::string& start, const std::string& index, const std::vector<Section>& sections) {
  std::array<std::uint64_t, 2> sizes{0, index.size()};
  std::string file = start + std::string(sizeof sizes, '\0') + backend::digest(index) + index;
  for (const Section& section : sections) {
    file.resize(aligned(file.size()));
    file += section.bytes;
  }
  sizes[0] = file.size();
  return file.replace(sizes_at, sizeof sizes, reinterpret_cast<const char*>(sizes.data()), sizeof sizes);
}

/// The network's graph, or a plan's. Each is a CBOR map of six tables.
bool holds_graph(const Section& section) { return section.bytes.starts_with('\xa6'); }

std::string mutate_graph(const std::string& bytes, Random& random) try {
  using nlohmann::json;
  if (random.one_in(16)) return mutate_bytes(bytes);
  json graph = json::from_cbor(bytes);
  // The sources are most of the bytes, and only messages read them.
  if (!random.one_in(8))
    graph["sources"] = json::array_t(graph["sources"].size(), json::array({"a.net", "a\n"}));
  mutate_json(random.one_in(4) ? random.pick(graph) : graph["graphs"], random);
  std::string result;
  json::to_cbor(graph, result);
  return result;
} catch (const nlohmann::json::exception&) {
  return mutate_bytes(bytes);
}

}  // namespace

/// Readies the plans, but runs none: an engine holds code, so it is trusted as a program is.
void read(std::string_view input) {
  static const auto device = backend::cpu::open_device();
  backend::EngineFile file = backend::read_engine_file(Pipe(input).path());
  backend::Engine(std::move(file), device, {.providers = {"netrun"}, .timing_cache = ""}).load_plans();
}

std::string mutate(std::string input, Random& random) {
  std::vector<Section> sections = unseal(input);
  if (sections.empty()) return mutate_bytes(std::move(input));
  const std::string start = input.substr(0, sizes_at);
  if (random.one_in(12)) return seal(start, mutate_text(index_of(sections), random), sections);

  Section* section = &random.pick(sections);
  while (!holds_graph(*section) && !random.one_in(section->kind == "image" ? 2 : 12))
    section = &random.pick(sections);
  section->bytes =
      holds_graph(*section) ? mutate_graph(section->bytes, random) : mutate_text(section->bytes, random);
  follow_checksum(sections, *section);
  return seal(start, index_of(sections), sections);
}

}  // namespace netrun::fuzz
