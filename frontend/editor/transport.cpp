#include "frontend/editor/transport.h"

#include <fmt/format.h>
#include <netrun/error.h>

#include <charconv>
#include <istream>
#include <ostream>

namespace netrun::editor {
namespace {

constexpr std::string_view length_field = "Content-Length: ";
constexpr std::string_view scheme = "file://";
constexpr std::size_t max_message_bytes = std::size_t{1} << 28U;

}  // namespace

std::optional<std::string> read_message(std::istream& input) {
  std::size_t length = 0;
  for (std::string line; std::getline(input, line) && !line.empty() && line != "\r";) {
    if (line.starts_with(length_field))
      std::from_chars(line.data() + length_field.size(), line.data() + line.size(), length);
  }
  if (!input) return std::nullopt;
  if (length == 0 || length > max_message_bytes)
    throw Error("a message has no usable Content-Length; `netrun lsp` is for an editor to start");
  std::string body(length, '\0');
  if (!input.read(body.data(), static_cast<std::streamsize>(length))) return std::nullopt;
  return body;
}

void write_message(std::ostream& output, const std::string& body) {
  output << length_field << body.size() << "\r\n\r\n" << body << std::flush;
}

std::filesystem::path path_of(const std::string& uri) {
  if (!uri.starts_with(scheme)) return uri;
  std::string path;
  for (std::size_t i = uri.find('/', scheme.size()); i < uri.size(); ++i) {
    unsigned char byte = uri[i];
    if (byte == '%' && i + 2 < uri.size() &&
        std::from_chars(&uri[i + 1], &uri[i + 3], byte, 16).ec == std::errc())
      i += 2;
    path += static_cast<char>(byte);
  }
  return path;
}

std::string uri_of(const std::filesystem::path& path) {
  std::string uri(scheme);
  for (const unsigned char byte : std::filesystem::absolute(path).lexically_normal().string()) {
    const bool is_plain =
        std::isalnum(byte) != 0 || std::string_view("/-._~").find(byte) != std::string::npos;
    uri += is_plain ? std::string(1, static_cast<char>(byte)) : fmt::format("%{:02X}", byte);
  }
  return uri;
}

}  // namespace netrun::editor
