#include "io/wts.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "io/decode.h"

// The format: the number of entries, then for each its name, its number of values, and their bits in
// hexadecimal.

namespace netrun::io {
namespace {

/// Any control character parts words, as a space does.
class Words {
 public:
  explicit Words(std::string_view text) : rest_(text) {}

  /// Empty at the end.
  std::string_view next() {
    const auto is_space = [](unsigned char letter) { return letter <= ' '; };
    const char* start = std::ranges::find_if_not(rest_, is_space);
    const char* end = std::find_if(start, rest_.end(), is_space);
    rest_ = {end, rest_.end()};
    return {start, end};
  }

  template <class Number>
  std::optional<Number> number(int base) {
    const std::string_view word = next();
    Number value = 0;
    const auto [end, error] = std::from_chars(word.begin(), word.end(), value, base);
    return error == std::errc() && end == word.end() ? std::optional(value) : std::nullopt;
  }

  std::size_t bytes_left() const { return rest_.size(); }

 private:
  std::string_view rest_;
};

Tensor read_values(Words& words, std::string_view name) {
  const std::optional<std::size_t> count = words.number<std::size_t>(10);
  if (!count) throw Error(fmt::format("the name {:?} is not followed by its number of values", name));
  if (*count > words.bytes_left() / 2) throw Error(fmt::format("it is cut short inside {:?}", name));
  Tensor tensor(Type::f32, {static_cast<std::int64_t>(*count)});
  for (float& value : tensor.elements<float>()) {
    const std::optional<std::uint32_t> bits = words.number<std::uint32_t>(16);
    if (!bits)
      throw Error(fmt::format("{:?} does not have {} values of 32 bits in hexadecimal", name, *count));
    value = std::bit_cast<float>(*bits);
  }
  return tensor;
}

Tensors decode(const MappedFile& file) {
  Words words(without_byte_order_mark(file.text()));
  const std::optional<std::size_t> count = words.number<std::size_t>(10);
  if (!count) throw Error("it does not start with its number of entries, in plain text");
  Tensors tensors;
  for (std::size_t i = 0; i < *count; ++i) {
    const std::string_view name = words.next();
    if (name.empty()) throw Error(fmt::format("it ends after {} of its {} entries", i, *count));
    tensors[std::string(name)] = read_values(words, name);
  }
  if (!words.next().empty()) throw Error(fmt::format("it goes on after its {} entries", *count));
  return tensors;
}

}  // namespace

Tensors read_wts(const std::filesystem::path& path) { return decode_file(path, decode); }

}  // namespace netrun::io
