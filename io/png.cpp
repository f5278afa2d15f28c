#include <netrun/error.h>
#include <png.h>

#include <new>
#include <vector>

#include "io/codecs.h"

namespace netrun::io {
namespace {

[[noreturn]] void throw_fault(png_structp /*png*/, png_const_charp message) { throw Error(message); }

/// Warnings are about optional chunks, such as a colour profile, which are not used.
void ignore_warning(png_structp /*png*/, png_const_charp /*message*/) {}

void read_bytes(png_structp png, png_bytep to, std::size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (rest.copy(reinterpret_cast<char*>(to), count) < count) throw Error("it is cut short");
  rest.remove_prefix(count);
}

struct Decoder {
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, throw_fault, ignore_warning);
  png_infop info = png_create_info_struct(png);

  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { png_destroy_read_struct(&png, &info, nullptr); }
};

void ask_for_rgb(const Decoder& decoder) {
  png_set_expand(decoder.png);
  png_set_strip_16(decoder.png);
  png_set_strip_alpha(decoder.png);
  png_set_gray_to_rgb(decoder.png);
  png_set_interlace_handling(decoder.png);
  png_read_update_info(decoder.png, decoder.info);
}

}  // namespace

Picture decode_png(std::string_view file) {
  const Decoder decoder;
  if (decoder.info == nullptr) throw std::bad_alloc();
  png_set_read_fn(decoder.png, &file, read_bytes);
  png_read_info(decoder.png, decoder.info);
  const std::int64_t height = png_get_image_height(decoder.png, decoder.info);
  const std::int64_t width = png_get_image_width(decoder.png, decoder.info);
  Picture picture{.pixels = allocate_pixels(height, width)};

  ask_for_rgb(decoder);
  std::vector<png_bytep> rows(height);
  for (std::int64_t y = 0; y < height; ++y) {
    rows[y] = picture.pixels.elements<png_byte>().data() + 3 * width * y;
  }
  png_read_image(decoder.png, rows.data());
  png_read_end(decoder.png, decoder.info);

  png_uint_32 size = 0;
  if (png_bytep exif = nullptr; png_get_eXIf_1(decoder.png, decoder.info, &size, &exif) != 0) {
    picture.exif.assign(exif, exif + size);
  }
  return picture;
}

}  // namespace netrun::io
