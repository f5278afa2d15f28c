#include "backend/files/engine_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <fstream>
#include <set>
#include <sstream>
#include <utility>

#include "backend/cache.h"
#include "backend/files/release.h"
#include "io/file.h"
#include "ir/parallel.h"
#include "ir/serialization.h"

namespace netrun::backend {
namespace {

using Bytes = std::span<const std::byte>;

constexpr std::array<char, 8> magic{'\x89', 'N', 'E', 'T', 'R', 'U', 'N', '\n'};
constexpr std::uint64_t format_version = 1;
constexpr std::size_t section_alignment = 256;
constexpr std::array<std::byte, section_alignment> zeros{};

struct Header {
  std::array<char, 8> start = magic;
  std::uint64_t version = format_version;
  std::uint64_t file_size = 0;
  std::uint64_t index_size = 0;
  std::array<char, 32> index_digest{};
};
static_assert(sizeof(Header) == 64 && std::endian::native == std::endian::little);

/// One line of the index, and the bytes that it describes.
struct Section {
  std::string kind;
  /// A weight's type and extents, or a binary's key, or an image's release and plan.
  std::string detail;
  Bytes bytes;
  std::string checksum;
  /// What lies before it in a file that was read.
  Bytes padding;
};

Bytes bytes_in(std::string_view text) { return std::as_bytes(std::span(text)); }
std::string text_in(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }
std::size_t padding_after(std::size_t size) {
  return (section_alignment - size % section_alignment) % section_alignment;
}

std::vector<Section> sections_of(const EngineFile& engine, const ir::SerializedGraph& graph) {
  std::vector<Section> sections{{.kind = "graph", .bytes = graph.bytes},
                                {.kind = "target", .bytes = bytes_in(engine.target)},
                                {.kind = "tactics", .bytes = bytes_in(engine.tactics)}};
  for (const auto& [key, code] : engine.binaries) sections.push_back({"binary", key, bytes_in(code)});
  for (const Tensor& weight : graph.constants) {
    sections.push_back({"weight", describe_type(weight), bytes_of(weight)});
  }
  for (const auto& [plan, text] : engine.images)
    sections.push_back({"image", fmt::format("{} {}", release(), plan), bytes_in(text)});
  ir::parallel_for(std::ssize(sections),
                   [&](std::int64_t i) { sections[i].checksum = digest(sections[i].bytes); });

  std::set<std::string> stored;
  for (const Section& section : sections) stored.insert(section.checksum);
  for (const auto& [checksum, data] : engine.data) {
    if (!stored.contains(checksum)) sections.push_back({"data", "", bytes_of(data), checksum});
  }
  return sections;
}

class Reader {
 public:
  explicit Reader(const std::filesystem::path& path) : path_(path.string()), copy_(path) {}

  EngineFile read() {
    const std::vector<Section> sections = read_index(read_header());
    const auto graph = std::ranges::find(sections, "graph", &Section::kind);
    require(graph != sections.end(), "it has no graph");
    copy_.read_up_to(offset_of(*graph) + graph->bytes.size());
    check(*graph);
    // Decoding takes longer than copying the weights, and needs only their addresses.
    EngineFile engine;
    copy_.read_up_to(file_.size, [&] { engine.graph = decode_graph(*graph, sections); });
    ir::parallel_for(std::ssize(sections), [&](std::int64_t i) { check(sections[i]); });
    for (const Section& section : sections) {
      engine.data.emplace(section.checksum, tensor_over(section));
      if (section.kind == "target") engine.target = text_in(section.bytes);
      if (section.kind == "tactics") engine.tactics = text_in(section.bytes);
      if (section.kind == "binary") engine.binaries.emplace(section.detail, text_in(section.bytes));
      if (section.kind == "image") read_image(section, engine);
    }
    return engine;
  }

 private:
  std::size_t offset_of(const Section& section) const { return section.bytes.data() - file_.data.get(); }

  Tensor tensor_over(const Section& section) const {
    return {Type::u8, {std::ssize(section.bytes)}, file_.at(offset_of(section))};
  }

  void check(const Section& section) const {
    require(std::equal(section.padding.begin(), section.padding.end(), zeros.begin()),
            "its padding is not zero");
    require(digest(section.bytes) == section.checksum,
            fmt::format("a {} section fails its checksum", section.kind));
  }

  ir::Graph decode_graph(const Section& graph, const std::vector<Section>& sections) const try {
    std::vector<Tensor> weights;
    for (const Section& section : sections) {
      if (section.kind == "weight") weights.push_back(tensor_of_type(section.detail, tensor_over(section)));
    }
    return ir::deserialize(graph.bytes, weights);
  } catch (const Error& error) {
    refuse(fmt::format("is damaged: {}", error.diagnostics().front().message));
  }

  [[noreturn]] void refuse(std::string_view reason) const {
    throw Error(fmt::format("'{}' {}", path_, reason));
  }

  void require(bool condition, std::string_view problem) const {
    if (!condition) refuse(fmt::format("is damaged: {}", problem));
  }

  Header read_header() {
    copy_.read_up_to(sizeof(Header));
    if (!file_.text().starts_with(std::string_view(magic.data(), magic.size())))
      refuse("is not a netrun engine");
    if (file_.size < sizeof(Header)) refuse("is truncated: it ends inside its header");
    Header header;
    std::memcpy(&header, file_.data.get(), sizeof header);
    if (header.version > format_version) {
      refuse(fmt::format("has engine format {}, and this netrun reads up to {}: use a newer netrun",
                         header.version, format_version));
    }
    require(header.version > 0, "its format version is 0");
    if (file_.size < header.file_size) {
      refuse(fmt::format("is truncated: it has {} of its {} bytes", file_.size, header.file_size));
    }
    require(file_.size == header.file_size, "it goes on past its end");
    return header;
  }

  /// The next `size` bytes from `offset`, which moves past them.
  Bytes take(std::size_t& offset, std::size_t size) const {
    require(size <= file_.size - offset, "a part of it reaches past its end");
    return file_.bytes().subspan(std::exchange(offset, offset + size), size);
  }

  std::vector<Section> read_index(const Header& header) {
    std::size_t offset = sizeof header;
    const Bytes index = take(offset, header.index_size);
    copy_.read_up_to(offset);
    require(std::ranges::equal(digest(index), header.index_digest), "its index fails its checksum");

    std::vector<Section> sections;
    std::istringstream lines(text_in(index));
    for (std::string line; std::getline(lines, line);) {
      std::istringstream fields(line);
      Section& section = sections.emplace_back();
      std::size_t size = 0;
      require(static_cast<bool>(fields >> section.kind >> size >> section.checksum),
              "its index is malformed");
      std::getline(fields >> std::ws, section.detail);
      section.padding = take(offset, padding_after(offset));
      section.bytes = take(offset, size);
    }
    require(offset == file_.size, "its index does not cover it");
    return sections;
  }

  static void read_image(const Section& section, EngineFile& engine) {
    std::istringstream fields(section.detail);
    std::string writer;
    std::size_t plan = 0;
    if (fields >> writer >> plan && writer == release()) engine.images[plan] = text_in(section.bytes);
  }

  std::string path_;
  io::FileCopy copy_;
  io::MappedFile file_ = copy_.memory();
};

}  // namespace

std::string describe_type(const Tensor& tensor) {
  return fmt::format("{} {}", to_string(tensor.type()), fmt::join(tensor.shape(), " "));
}

Tensor tensor_of_type(const std::string& description, const std::optional<Tensor>& data) {
  std::istringstream fields(description);
  std::string name;
  fields >> name;
  const std::optional<Type> type = parse_type(name);
  if (!type) throw Error("a weight has an unknown type");
  std::vector<std::int64_t> shape;
  for (std::int64_t extent = 0; fields >> extent;) shape.push_back(extent);
  if (!data) return {*type, shape};
  Tensor tensor(*type, shape, {std::make_shared<Tensor>(*data), data->data()});
  if (tensor.bytes() != data->bytes()) throw Error("a weight's shape does not fit its size");
  return tensor;
}

bool is_engine_file(const std::filesystem::path& path) {
  // Looking into a pipe would use up its first bytes.
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  std::array<char, magic.size()> start{};
  std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  return start == magic;
}

EngineFile read_engine_file(const std::filesystem::path& path) { return Reader(path).read(); }

void write_engine_file(const std::filesystem::path& path, const EngineFile& engine) {
  const ir::SerializedGraph graph = ir::serialize(engine.graph);
  const std::vector<Section> sections = sections_of(engine, graph);
  std::string index;
  for (const Section& section : sections) {
    index +=
        fmt::format("{} {} {} {}\n", section.kind, section.bytes.size(), section.checksum, section.detail);
  }

  Header header{.file_size = sizeof(Header) + index.size(), .index_size = index.size()};
  std::ranges::copy(digest(index), header.index_digest.begin());
  std::vector<Bytes> parts{std::as_bytes(std::span(&header, 1)), bytes_in(index)};
  for (const Section& section : sections) {
    const Bytes padding = Bytes(zeros).first(padding_after(header.file_size));
    parts.insert(parts.end(), {padding, section.bytes});
    header.file_size += padding.size() + section.bytes.size();
  }
  io::write_file(path, parts);
}

}  // namespace netrun::backend
