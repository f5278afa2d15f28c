#pragma once

#include <netrun/tensor.h>

#include <string>
#include <string_view>

// libjpeg and libpng report faults through callbacks that must not return. Ours throw: both libraries keep
// all their state in one object, which is destroyed on the way out.

namespace netrun::io {

struct Picture {
  /// `u8[height, width, 3]`, as stored.
  Tensor pixels;
  /// The EXIF data from its TIFF header on, if any.
  std::string exif;
};

Picture decode_jpeg(std::string_view file);
Picture decode_png(std::string_view file);

/// Refuses more than `limits::pixels`.
Tensor allocate_pixels(std::int64_t height, std::int64_t width);

}  // namespace netrun::io
