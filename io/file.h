#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "io/descriptor.h"

// Failures are `Error`s, with no location, that name the path and the cause.

namespace netrun::io {

/// A file's bytes. Copies share them, and writing to them never changes the file.
struct MappedFile {
  std::shared_ptr<std::byte> data;
  std::size_t size = 0;

  std::span<const std::byte> bytes() const { return {data.get(), size}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data.get()), size}; }
  /// The address `offset` bytes in, which keeps the whole mapping alive.
  std::shared_ptr<std::byte> at(std::size_t offset) const { return {data, data.get() + offset}; }
};

/// The bytes change if another program writes over the file. A pipe is read to its end instead, up to
/// `limits::pipe_bytes` unless `most_bytes` is given.
MappedFile map_file(const std::filesystem::path& path, std::optional<std::size_t> most_bytes = {});

/// A file's bytes in memory of their own, for what must outlive its contents. They arrive from the start on.
class FileCopy {
 public:
  explicit FileCopy(const std::filesystem::path& path);

  /// As large as the file, but only what has been read is valid.
  const MappedFile& memory() const { return memory_; }
  /// Reads on all threads, up to `end` or the file's end. One of them first runs `meanwhile`, if given.
  void read_up_to(std::size_t end, const std::function<void()>& meanwhile = {});

 private:
  std::filesystem::path path_;
  Descriptor file_;
  MappedFile memory_;
  std::size_t valid_ = 0;
};

std::string_view without_byte_order_mark(std::string_view text);

/// The text as valid UTF-8, with no byte order mark and with `\n` for each CRLF or CR. UTF-16 and other
/// encodings are errors.
std::string read_text(const std::filesystem::path& path);
/// The same for text that is already in memory. `name` stands for it in messages.
std::string clean_text(std::string_view text, const std::string& name);

/// Writes the parts one after another. Readers see the old file or the whole new one, never a piece.
void write_file(const std::filesystem::path& path, std::span<const std::span<const std::byte>> parts);
void write_file(const std::filesystem::path& path, std::string_view contents);

/// Throws what `write_file` would if the path cannot be written, so that a long job can fail early.
void check_writable(const std::filesystem::path& path);

/// Such as `.jpg` for `IMG_1.JPG`.
std::string lowercase_extension(const std::filesystem::path& path);

}  // namespace netrun::io
