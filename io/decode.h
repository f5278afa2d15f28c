#pragma once

#include <netrun/error.h>
#include <netrun/tensor.h>

#include <optional>

#include "io/file.h"

// What the readers of tensors and images share.

namespace netrun::io {

/// Maps the file and calls `decode` on it, adding the path to the cause that an `Error` from there gives.
template <class Decode>
auto decode_file(const std::filesystem::path& path, Decode decode) {
  const MappedFile file = map_file(path);
  try {
    return decode(file);
  } catch (const Error& error) {
    throw Error("cannot read '" + path.string() + "': " + error.diagnostics().front().message);
  }
}

/// Nothing if an extent is negative or the product overflows, as in a damaged header. Too many axes are an
/// `Error`.
std::optional<std::size_t> bytes_of(Type type, const std::vector<std::int64_t>& shape);

/// The tensor whose elements the caller has checked to lie in `file` from `offset`. It views them if they are
/// aligned, and is a copy otherwise.
Tensor tensor_at(const MappedFile& file, std::size_t offset, Type type, std::vector<std::int64_t> shape);

/// The unsigned integer that up to eight bytes spell, lowest byte first.
std::uint64_t little_endian(std::string_view bytes);

}  // namespace netrun::io
