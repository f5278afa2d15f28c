#include "io/npy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "io/decode.h"
#include "ir/layout.h"
#include "ir/pack.h"

// The format: a magic string, a version, the header's length, the header as a Python dict, and the elements.

namespace netrun::io {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t length_offset = magic.size() + 2;
constexpr std::array<std::pair<std::string_view, Type>, 12> codes{{
    {"f8", Type::f64},
    {"f4", Type::f32},
    {"f2", Type::f16},
    {"i8", Type::i64},
    {"i4", Type::i32},
    {"i2", Type::i16},
    {"i1", Type::i8},
    {"u8", Type::u64},
    {"u4", Type::u32},
    {"u2", Type::u16},
    {"u1", Type::u8},
    {"b1", Type::boolean},
}};

[[noreturn]] void damaged_header() { throw Error("its header is damaged"); }

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// The header from the start of the value of `key`.
std::string_view field(std::string_view header, std::string_view key) {
  const std::size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) damaged_header();
  return skip(header.substr(colon + 1), " ");
}

/// Such as `<f4`: the byte order, the kind and the size.
std::string_view read_descriptor(std::string_view header) {
  const std::string_view value = field(header, "descr");
  if (value.starts_with('[')) throw Error("it holds records, not numbers");
  const std::size_t end = value.find_first_of("'\"", 1);
  if (end == std::string_view::npos || end < 2) damaged_header();
  return value.substr(1, end - 1);
}

Type type_of(std::string_view descriptor) {
  for (const auto& [code, type] : codes) {
    if (skip(descriptor, "<>|=") == code) return type;
  }
  throw Error(
      fmt::format("its type '{}' is not an integer, a float or a boolean that netrun has", descriptor));
}

bool is_column_major(std::string_view header) {
  const std::string_view value = field(header, "fortran_order");
  if (!value.starts_with("True") && !value.starts_with("False")) damaged_header();
  return value.starts_with("True");
}

std::vector<std::int64_t> read_shape(std::string_view header) {
  std::string_view rest = field(header, "shape");
  if (!rest.starts_with('(')) damaged_header();
  std::vector<std::int64_t> shape;
  rest = skip(rest.substr(1), " ");
  while (!rest.starts_with(')')) {
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), shape.emplace_back());
    if (error != std::errc()) damaged_header();
    // Python 2 wrote `3L`.
    rest = skip(rest.substr(end - rest.data()), "L, ");
  }
  return shape;
}

void swap_bytes(const Tensor& tensor) {
  const std::size_t width = size_of(tensor.type());
  for (std::size_t at = 0; at < tensor.bytes(); at += width) {
    std::reverse(tensor.data() + at, tensor.data() + at + width);
  }
}

Tensor from_column_major(const Tensor& stored) {
  ir::Layout reversed;
  for (int axis = static_cast<int>(stored.shape().size()); axis-- > 0;) reversed.order.push_back(axis);
  return ir::unpack(stored.reshaped({stored.size()}), reversed, stored.shape());
}

}  // namespace

Tensor decode_npy(const MappedFile& file) {
  const std::string_view text = file.text();
  if (text.starts_with("PK\3\4")) throw Error("it is an .npz archive; save one array with numpy.save");
  if (!text.starts_with(magic) || text.size() < length_offset) throw Error("it is not a NumPy file");
  const int version = static_cast<unsigned char>(text[magic.size()]);
  if (version < 1 || version > 3) throw Error(fmt::format("its format version {} is unknown", version));

  const std::size_t length_bytes = version == 1 ? 2 : 4;
  const std::size_t length = little_endian(text.substr(length_offset, length_bytes));
  const std::size_t start = length_offset + length_bytes + length;
  if (start > text.size()) throw Error("it is cut short, inside its header");
  const std::string_view header = text.substr(start - length, length);

  const std::string_view descriptor = read_descriptor(header);
  const Type type = type_of(descriptor);
  const std::vector<std::int64_t> shape = read_shape(header);
  const std::optional<std::size_t> bytes = bytes_of(type, shape);
  if (!bytes) damaged_header();
  const std::size_t available = text.size() - start;
  if (*bytes > available) throw Error(fmt::format("it is cut short by {} bytes", *bytes - available));
  if (*bytes < available) throw Error(fmt::format("it has {} bytes after its array", available - *bytes));

  const Tensor tensor = tensor_at(file, start, type, shape);
  if (descriptor.starts_with('>')) swap_bytes(tensor);
  return is_column_major(header) ? from_column_major(tensor) : tensor;
}

Tensor read_npy(const std::filesystem::path& path) { return decode_file(path, decode_npy); }

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  const auto* code = std::find_if(codes.begin(), codes.end(),
                                  [&](const auto& pair) { return pair.second == tensor.type(); });
  if (code == codes.end()) {
    write_npy(path, tensor.to(Type::f32));
    return;
  }
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   size_of(tensor.type()) == 1 ? '|' : '<', code->first,
                                   fmt::join(tensor.shape(), ", "), tensor.shape().size() == 1 ? "," : "");
  // Spaces and a newline bring the elements to a multiple of 64 bytes.
  const std::size_t used = length_offset + 2 + header.size() + 1;
  header += std::string((64 - used % 64) % 64, ' ') + '\n';
  const std::string start = fmt::format("{}\1{}{}{}{}", magic, '\0', static_cast<char>(header.size() % 256),
                                        static_cast<char>(header.size() / 256), header);
  write_file(path, std::array{std::as_bytes(std::span(start)),
                              std::span<const std::byte>(tensor.data(), tensor.bytes())});
}

}  // namespace netrun::io
