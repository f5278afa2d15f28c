#include <netrun/error.h>

#include <array>
#include <cstdio>
#include <vector>

#include "io/codecs.h"

// This needs <cstdio> before it.
#include <jpeglib.h>
// This numbers its messages wrongly unless <jpeglib.h> has set the version.
#include <jerror.h>

namespace netrun::io {
namespace {

constexpr int exif_marker = JPEG_APP0 + 1;

[[noreturn]] void throw_fault(j_common_ptr decoder) {
  if (decoder->err->msg_code == JWRN_JPEG_EOF) throw Error("it is cut short");
  std::array<char, JMSG_LENGTH_MAX> message{};
  decoder->err->format_message(decoder, message.data());
  throw Error(message.data());
}

/// libjpeg only warns of missing or damaged data, and makes up the pixels.
void throw_if_pixels_are_lost(j_common_ptr decoder, int level) {
  const int code = decoder->err->msg_code;
  const bool is_harmless =
      code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_NOT_SEQUENTIAL;
  if (level < 0 && !is_harmless) throw_fault(decoder);
}

std::string find_exif(const jpeg_decompress_struct& decoder) {
  constexpr std::string_view signature("Exif\0\0", 6);
  for (auto* marker = decoder.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(signature)) return std::string(data.substr(signature.size()));
  }
  return {};
}

/// The inks are stored inverted, as Adobe's programs established: 255 is no ink.
void inks_to_rgb(std::span<const JSAMPLE> inks, JSAMPLE* rgb) {
  for (std::size_t at = 0; at < inks.size(); at += 4) {
    for (std::size_t ink = 0; ink < 3; ++ink) *rgb++ = (inks[at + ink] * inks[at + 3] + 127) / 255;
  }
}

}  // namespace

Picture decode_jpeg(std::string_view file) {
  jpeg_error_mgr faults{};
  jpeg_decompress_struct decoder{.err = jpeg_std_error(&faults)};
  faults.error_exit = throw_fault;
  faults.emit_message = throw_if_pixels_are_lost;
  jpeg_create_decompress(&decoder);
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner(&decoder,
                                                                                  jpeg_destroy_decompress);

  jpeg_mem_src(&decoder, reinterpret_cast<const unsigned char*>(file.data()), file.size());
  jpeg_save_markers(&decoder, exif_marker, 0xFFFF);
  jpeg_read_header(&decoder, TRUE);
  Picture picture{allocate_pixels(decoder.image_height, decoder.image_width), find_exif(decoder)};

  const bool has_inks = decoder.out_color_space == JCS_CMYK;
  if (!has_inks) decoder.out_color_space = JCS_RGB;
  jpeg_start_decompress(&decoder);
  const std::size_t width = decoder.output_width;
  std::vector<JSAMPLE> inks(has_inks ? 4 * width : 0);
  while (decoder.output_scanline < decoder.output_height) {
    JSAMPLE* rgb = picture.pixels.elements<JSAMPLE>().data() + 3 * width * decoder.output_scanline;
    JSAMPLE* row = has_inks ? inks.data() : rgb;
    jpeg_read_scanlines(&decoder, &row, 1);
    inks_to_rgb(inks, rgb);
  }
  jpeg_finish_decompress(&decoder);
  return picture;
}

}  // namespace netrun::io
