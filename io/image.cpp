#include "io/image.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/codecs.h"
#include "io/decode.h"
#include "ir/limits.h"

namespace netrun::io {
namespace {

/// The Orientation tag of the first TIFF directory, from 1 to 8. Like viewers, it takes damage to mean 1.
int orientation_of(std::string_view exif) {
  const auto number = [&](std::size_t offset, std::size_t size) -> std::size_t {
    if (offset + size > exif.size()) return 0;
    std::string bytes(exif.substr(offset, size));
    if (exif.starts_with("MM")) std::reverse(bytes.begin(), bytes.end());
    return little_endian(bytes);
  };
  constexpr std::size_t orientation_tag = 0x112;
  constexpr std::size_t entry_bytes = 12;
  constexpr std::size_t long_type = 4;
  const std::size_t directory = number(4, 4);
  for (std::size_t i = 0; i < number(directory, 2); ++i) {
    const std::size_t entry = directory + 2 + i * entry_bytes;
    if (number(entry, 2) != orientation_tag) continue;
    const std::size_t value = number(entry + 8, number(entry + 2, 2) == long_type ? 4 : 2);
    if (value >= 1 && value <= 8) return static_cast<int>(value);
  }
  return 1;
}

Tensor turn_upright(const Tensor& stored, int orientation) {
  if (orientation == 1) return stored;
  const bool transposes = orientation >= 5;
  const bool flips_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool flips_columns = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const std::int64_t rows = stored.shape()[0];
  const std::int64_t columns = stored.shape()[1];
  Tensor upright(Type::u8, {transposes ? columns : rows, transposes ? rows : columns, 3});
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      const std::int64_t y = flips_rows ? rows - 1 - row : row;
      const std::int64_t x = flips_columns ? columns - 1 - column : column;
      const std::int64_t place = transposes ? x * rows + y : y * columns + x;
      std::copy_n(stored.data() + 3 * (row * columns + column), 3, upright.data() + 3 * place);
    }
  }
  return upright;
}

/// By content, since many a `.jpg` is a PNG.
Picture decode_picture(std::string_view file) {
  if (file.starts_with("\xFF\xD8\xFF")) return decode_jpeg(file);
  if (file.starts_with("\x89PNG")) return decode_png(file);
  throw Error("it is neither a JPEG nor a PNG");
}

}  // namespace

Tensor allocate_pixels(std::int64_t height, std::int64_t width) {
  if (height * width > limits::pixels)
    throw Error(
        fmt::format("its {} x {} pixels are more than the limit of {}", width, height, limits::pixels));
  return {Type::u8, {height, width, 3}};
}

Tensor read_image(const std::filesystem::path& path) {
  return decode_file(path, [](const MappedFile& file) {
    const Picture picture = decode_picture(file.text());
    return turn_upright(picture.pixels, orientation_of(picture.exif));
  });
}

}  // namespace netrun::io
