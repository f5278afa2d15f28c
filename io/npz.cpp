#include "io/npz.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <climits>

#include "io/decode.h"
#include "io/npy.h"

// A ZIP archive of .npy files. Its last record leads to a directory, and each entry there to a file. A size
// or an offset that does not fit its field is all ones there, and stands in a ZIP64 record.

namespace netrun::io {
namespace {

constexpr std::uint64_t in_zip64 = 0xffffffff;
constexpr int stored = 0;
constexpr int deflated = 8;
/// No deflate stream grows by more.
constexpr std::uint64_t max_expansion = 1032;

std::string_view part(std::string_view text, std::uint64_t start, std::uint64_t size) {
  if (start > text.size() || size > text.size() - start) throw Error("it is damaged or cut short");
  return text.substr(start, size);
}

std::uint64_t field(std::string_view text, std::uint64_t start, int size) {
  return little_endian(part(text, start, size));
}

/// The text from a record on.
std::string_view record(std::string_view text, std::uint64_t start, std::string_view signature) {
  if (part(text, start, signature.size()) != signature) throw Error("its directory is damaged");
  return text.substr(start);
}

std::string_view directory_of(std::string_view archive) {
  const std::size_t end = archive.rfind("PK\5\6");
  if (!archive.starts_with("PK") || end == std::string_view::npos)
    throw Error("it is not an .npz archive, or is cut short");
  constexpr std::size_t locator_size = 20;
  if (end < locator_size || !archive.substr(end - locator_size).starts_with("PK\6\7"))
    return part(archive, field(archive, end + 16, 4), field(archive, end + 12, 4));
  const std::string_view wide = record(archive, field(archive, end - locator_size + 8, 8), "PK\6\6");
  return part(archive, field(wide, 48, 8), field(wide, 40, 8));
}

struct Entry {
  std::string_view name;
  std::uint64_t method = stored;
  std::uint64_t checksum = 0;
  std::uint64_t size = 0;
  std::uint64_t packed_size = 0;
  std::uint64_t offset = 0;
};

void read_wide_fields(std::string_view extras, Entry& entry) {
  for (std::size_t at = 0; at < extras.size(); at += 4 + field(extras, at + 2, 2)) {
    if (field(extras, at, 2) != 1) continue;
    std::size_t next = at + 4;
    for (std::uint64_t* value : {&entry.size, &entry.packed_size, &entry.offset}) {
      if (*value == in_zip64) *value = field(extras, std::exchange(next, next + 8), 8);
    }
  }
}

/// Takes the first entry off the directory.
Entry take_entry(std::string_view& directory) {
  constexpr std::size_t fixed_size = 46;
  const std::string_view text = record(directory, 0, "PK\1\2");
  Entry entry{.name = part(text, fixed_size, field(text, 28, 2)),
              .method = field(text, 10, 2),
              .checksum = field(text, 16, 4),
              .size = field(text, 24, 4),
              .packed_size = field(text, 20, 4),
              .offset = field(text, 42, 4)};
  const std::string_view extras = part(text, fixed_size + entry.name.size(), field(text, 30, 2));
  read_wide_fields(extras, entry);
  directory.remove_prefix(
      part(text, 0, fixed_size + entry.name.size() + extras.size() + field(text, 32, 2)).size());
  return entry;
}

MappedFile inflated(const MappedFile& packed, std::uint64_t size) {
  if (size / max_expansion > packed.size) throw Error("its size is damaged");
  // The spare byte shows a stream that is too long. No page is touched before the stream reaches it.
  const auto bytes = std::make_shared<Tensor>(Type::u8, std::vector{static_cast<std::int64_t>(size) + 1});
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(packed.data.get()),
                  .next_out = reinterpret_cast<Bytef*>(bytes->data())};
  int status = inflateInit2(&stream, -MAX_WBITS);
  while (status == Z_OK) {
    stream.avail_in = std::min<std::uint64_t>(packed.size - stream.total_in, UINT_MAX);
    stream.avail_out = std::min<std::uint64_t>(bytes->bytes() - stream.total_out, UINT_MAX);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  if (status != Z_STREAM_END || stream.total_out != size) throw Error("its compressed data are damaged");
  return {{bytes, bytes->data()}, size};
}

MappedFile contents_of(const MappedFile& archive, const Entry& entry) {
  if (entry.method != stored && entry.method != deflated)
    throw Error("it is compressed in another way than NumPy's");
  const std::string_view header = record(archive.text(), entry.offset, "PK\3\4");
  const std::string_view data =
      part(header, 30 + field(header, 26, 2) + field(header, 28, 2), entry.packed_size);
  const MappedFile packed{archive.at(data.data() - archive.text().data()), data.size()};
  MappedFile file = entry.method == stored ? packed : inflated(packed, entry.size);
  if (crc32_z(0, reinterpret_cast<const Bytef*>(file.data.get()), file.size) != entry.checksum)
    throw Error("its checksum is wrong");
  return file;
}

Tensors decode(const MappedFile& archive) {
  constexpr std::string_view extension = ".npy";
  Tensors tensors;
  std::uint64_t unclaimed = archive.size;
  for (std::string_view directory = directory_of(archive.text()); !directory.empty();) {
    const Entry entry = take_entry(directory);
    // Entries that shared their data could each grow it a thousandfold.
    if (entry.packed_size > unclaimed) throw Error("its directory is damaged");
    unclaimed -= entry.packed_size;
    try {
      if (!entry.name.ends_with(extension)) throw Error("it is not a NumPy file");
      tensors[std::string(entry.name.substr(0, entry.name.size() - extension.size()))] =
          decode_npy(contents_of(archive, entry));
    } catch (const Error& error) {
      throw Error(fmt::format("its entry {:?}: {}", entry.name, error.diagnostics().front().message));
    }
  }
  return tensors;
}

}  // namespace

Tensors read_npz(const std::filesystem::path& path) { return decode_file(path, decode); }

}  // namespace netrun::io
