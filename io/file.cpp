#include "io/file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <netrun/error.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <locale>
#include <random>
#include <system_error>

#include "io/read_log.h"
#include "ir/limits.h"
#include "ir/parallel.h"

namespace netrun::io {
namespace {

namespace fs = std::filesystem;
using Parts = std::span<const std::span<const std::byte>>;

[[noreturn]] void fail(std::string_view action, const fs::path& path, int code = errno) {
  throw Error(
      fmt::format("cannot {} '{}': {}", action, path.string(), std::generic_category().message(code)));
}

Error too_long(const std::string& name, std::size_t most_bytes) {
  return Error(fmt::format("cannot read '{}': it is longer than the limit of {} bytes", name, most_bytes));
}

MappedFile read_to_end(const Descriptor& file, const fs::path& path, std::size_t most_bytes) {
  // Large blocks grow by `realloc` without a copy, so a pipe takes its own size in memory and no more.
  std::unique_ptr<std::byte, decltype(&std::free)> data(nullptr, std::free);
  std::size_t size = 0;
  for (std::size_t room = 0; size <= most_bytes;) {
    if (size == room) {
      room = std::min((2 * room) + 4096, most_bytes + 1);
      std::byte* old = data.release();
      void* grown = std::realloc(old, room);
      data.reset(grown != nullptr ? static_cast<std::byte*>(grown) : old);
      if (grown == nullptr) fail("read", path, ENOMEM);
    }
    const ssize_t count = ::read(file.get(), data.get() + size, room - size);
    if (count == 0) return {std::move(data), size};
    if (count < 0 && errno != EINTR) fail("read", path);
    if (count > 0) size += count;
  }
  throw too_long(path.string(), most_bytes);
}

std::size_t valid_utf8_prefix(std::string_view text) {
  using Decoder = std::codecvt<char32_t, char8_t, std::mbstate_t>;
  const auto* begin = reinterpret_cast<const char8_t*>(text.data());
  std::mbstate_t state{};
  return std::use_facet<Decoder>(std::locale::classic())
      .length(state, begin, begin + text.size(), text.size());
}

void write_parts(const Descriptor& file, Parts parts, const fs::path& path) {
  for (std::span<const std::byte> rest : parts) {
    while (!rest.empty()) {
      const ssize_t count = ::write(file.get(), rest.data(), rest.size());
      if (count < 0 && errno != EINTR) fail("write", path);
      if (count > 0) rest = rest.subspan(count);
    }
  }
}

/// A device or a pipe, which renaming would replace rather than fill.
bool is_stream(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored);
}

/// The file that writing to `path` replaces, past any symbolic links.
fs::path destination_of(const fs::path& path) {
  if (path.empty()) fail("write", path, ENOENT);
  std::error_code error;
  const fs::path destination = fs::weakly_canonical(fs::current_path() / path, error);
  if (error) fail("write", path, error.value());
  if (fs::is_directory(destination, error) || !destination.has_filename()) fail("write", path, EISDIR);
  return destination;
}

/// Fills a file that has no name until it is whole, so that not even a killed process leaves a piece. Where
/// the file system has no such files, as on NFS, it is called `draft` from the start.
void write_draft(const fs::path& draft, const fs::path& destination, Parts parts, const fs::path& path) {
  const Descriptor nameless(::open(draft.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  const std::string handle = fmt::format("/proc/self/fd/{}", nameless.get());
  const bool is_nameless = ::access(handle.c_str(), F_OK) == 0;
  const Descriptor named(is_nameless ? -1
                                     : ::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  const Descriptor& file = is_nameless ? nameless : named;
  if (!file.is_open()) fail("write", path);
  if (struct stat old{}; ::stat(destination.c_str(), &old) == 0) ::fchmod(file.get(), old.st_mode);
  write_parts(file, parts, path);
  if (::fsync(file.get()) != 0) fail("write", path);
  if (is_nameless && ::linkat(AT_FDCWD, handle.c_str(), AT_FDCWD, draft.c_str(), AT_SYMLINK_FOLLOW) != 0)
    fail("write", path);
}

Descriptor open_to_read(const fs::path& path) {
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.is_open()) fail("read", path);
  return file;
}

struct stat status_of(const Descriptor& file, const fs::path& path) {
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) fail("read", path);
  if (S_ISREG(status.st_mode)) ReadLog::note(path);
  return status;
}

/// 0 for what must be read to its end to tell.
std::size_t size_of(const struct stat& status) { return S_ISREG(status.st_mode) ? status.st_size : 0; }

void read_at(const Descriptor& file, std::size_t offset, std::span<std::byte> to, const fs::path& path) {
  for (std::size_t done = 0; done < to.size();) {
    const ssize_t count = ::pread(file.get(), &to[done], to.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) throw Error(fmt::format("cannot read '{}': it shrank meanwhile", path.string()));
    if (count < 0 && errno != EINTR) fail("read", path);
    if (count > 0) done += count;
  }
}

MappedFile map_pages(std::size_t size, int flags, int descriptor, const fs::path& path) {
  void* address = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | flags, descriptor, 0);
  if (address == MAP_FAILED) fail("read", path);
  return {{static_cast<std::byte*>(address), [size](std::byte* data) { ::munmap(data, size); }}, size};
}

}  // namespace

MappedFile map_file(const fs::path& path, std::optional<std::size_t> most_bytes) {
  const Descriptor file = open_to_read(path);
  const struct stat status = status_of(file, path);
  const std::size_t size = size_of(status);
  if (size == 0) return read_to_end(file, path, most_bytes.value_or(limits::pipe_bytes));
  if (size > most_bytes.value_or(size)) throw too_long(path.string(), *most_bytes);
  const MappedFile mapped = map_pages(size, MAP_NORESERVE, file.get(), path);
  ReadLog::note({fs::absolute(path), status, mapped.data});
  return mapped;
}

FileCopy::FileCopy(const fs::path& path) : path_(path), file_(open_to_read(path)) {
  if (const std::size_t size = size_of(status_of(file_, path)); size > 0) {
    memory_ = map_pages(size, MAP_ANONYMOUS, -1, path);
    // Faults on small pages would cost more than the copy.
    ::madvise(memory_.data.get(), size, MADV_HUGEPAGE);
  } else {
    memory_ = read_to_end(file_, path, limits::pipe_bytes);
    valid_ = memory_.size;
  }
}

void FileCopy::read_up_to(std::size_t end, const std::function<void()>& meanwhile) {
  constexpr std::size_t piece = 4 << 20;
  end = std::clamp(end, valid_, memory_.size);
  const auto pieces = static_cast<std::int64_t>((end - valid_ + piece - 1) / piece);
  ir::parallel_for(pieces + 1, [&](std::int64_t job) {
    if (job == 0) return meanwhile ? meanwhile() : void();
    const std::size_t begin = valid_ + ((job - 1) * piece);
    read_at(file_, begin, {memory_.data.get() + begin, std::min(piece, end - begin)}, path_);
  });
  valid_ = end;
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view mark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(mark) ? mark.size() : 0);
}

std::string read_text(const fs::path& path) {
  return clean_text(map_file(path, limits::text_bytes).text(), path.string());
}

std::string clean_text(std::string_view text, const std::string& name) {
  if (text.size() > limits::text_bytes) throw too_long(name, limits::text_bytes);
  text = without_byte_order_mark(text);
  if (text.find('\0') != std::string_view::npos) {
    throw Error(fmt::format("'{}' is not UTF-8 text: it is UTF-16 or binary; save it as UTF-8", name));
  }
  std::string cleaned;
  cleaned.reserve(text.size());
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i, 2) != "\r\n") cleaned += text[i] == '\r' ? '\n' : text[i];
  }
  if (const std::size_t valid = valid_utf8_prefix(cleaned); valid < cleaned.size()) {
    const auto line = 1 + std::count(cleaned.data(), cleaned.data() + valid, '\n');
    throw Error(fmt::format("'{}' is not UTF-8 text: line {} has the byte {:#04x}; save it as UTF-8", name,
                            line, static_cast<unsigned char>(cleaned[valid])));
  }
  return cleaned;
}

void write_file(const fs::path& path, Parts parts) {
  if (is_stream(path)) {
    const Descriptor stream(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!stream.is_open()) fail("write", path);
    write_parts(stream, parts, path);
    return;
  }
  const fs::path destination = destination_of(path);
  std::random_device random;
  const fs::path draft = destination.parent_path() / fmt::format(".netrun-{:08x}{:08x}", random(), random());
  try {
    write_draft(draft, destination, parts, path);
    if (::rename(draft.c_str(), destination.c_str()) != 0) fail("write", path);
  } catch (...) {
    ::unlink(draft.c_str());
    throw;
  }
}

void write_file(const fs::path& path, std::string_view contents) {
  write_file(path, std::array{std::as_bytes(std::span(contents))});
}

void check_writable(const fs::path& path) {
  const fs::path needed = is_stream(path) ? path : destination_of(path).parent_path() / "";
  if (::access(needed.c_str(), W_OK) != 0) fail("write", path);
}

std::string lowercase_extension(const fs::path& path) {
  std::string extension = path.extension().string();
  for (char& letter : extension) letter = std::tolower(letter, std::locale::classic());
  return extension;
}

}  // namespace netrun::io
