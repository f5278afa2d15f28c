#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <random>
#include <string>
#include <string_view>

// What the fuzz targets share. A target's `read` may return or throw an `Error`. All else is a finding.

namespace netrun::fuzz {

class Random {
 public:
  explicit Random(unsigned seed) : engine_(seed) {}

  std::size_t below(std::size_t count) { return engine_() % count; }
  bool one_in(std::size_t count) { return below(count) == 0; }

  template <class Items>
  decltype(auto) pick(Items& items) {
    return *std::next(std::begin(items), static_cast<std::ptrdiff_t>(below(std::size(items))));
  }

  /// Near `number`, small, or at the edge of a type.
  std::int64_t integer_for(std::int64_t number);
  double real();

 private:
  std::mt19937 engine_;
};

/// Each target defines these two. `mutate` keeps enough of the format that most results get past its syntax.
void read(std::string_view input);
std::string mutate(std::string input, Random& random);

/// One of libFuzzer's own changes, which draw on the dictionary and on the comparisons that it has seen.
std::string mutate_bytes(std::string input);

/// Holds bytes for a reader that takes a path. It then copies them to the heap, where AddressSanitizer sees
/// a read past their end, as it would not in a mapped file.
class Pipe {
 public:
  explicit Pipe(std::string_view bytes);
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe();

  std::filesystem::path path() const;

 private:
  int descriptor_ = -1;
};

/// Reads each byte, so that the sanitizer checks them.
void touch(const std::byte* bytes, std::size_t size);

}  // namespace netrun::fuzz
