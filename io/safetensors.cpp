#include "io/safetensors.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <netrun/error.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "io/decode.h"
#include "ir/limits.h"

// The format: the header's length in eight bytes, the header in JSON, and the tensors' bytes with no gaps.

namespace netrun::io {
namespace {

using nlohmann::json;

constexpr std::size_t length_bytes = 8;
constexpr std::string_view metadata_key = "__metadata__";
constexpr std::array<std::pair<std::string_view, Type>, 14> dtypes{{
    {"F64", Type::f64},
    {"F32", Type::f32},
    {"F16", Type::f16},
    {"BF16", Type::bf16},
    {"F8_E4M3", Type::fp8},
    {"I64", Type::i64},
    {"I32", Type::i32},
    {"I16", Type::i16},
    {"I8", Type::i8},
    {"U64", Type::u64},
    {"U32", Type::u32},
    {"U16", Type::u16},
    {"U8", Type::u8},
    {"BOOL", Type::boolean},
}};

struct Entry {
  std::string name;
  Type type = Type::f32;
  std::vector<std::int64_t> shape;
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// A discarded value if the text is not JSON.
json parse_json(std::string_view text) {
  if (text.size() > limits::text_bytes)
    throw Error(fmt::format("its JSON is longer than the limit of {} bytes", limits::text_bytes));
  return json::parse(text, nullptr, /*allow_exceptions=*/false);
}

std::string_view header_of(std::string_view file) {
  if (file.starts_with("version https://git-lfs")) {
    throw Error("it is a Git LFS pointer; `git lfs pull` fetches the real file");
  }
  if (file.starts_with("PK\3\4")) {
    throw Error(
        "it is a zip archive, such as a PyTorch checkpoint; convert it with safetensors.torch.save_file");
  }
  if (file.size() <= length_bytes || file[length_bytes] != '{') throw Error("it is not a safetensors file");
  const std::uint64_t length = little_endian(file.substr(0, length_bytes));
  if (length > file.size() - length_bytes) throw Error("it is cut short, inside its header");
  return file.substr(length_bytes, length);
}

std::vector<std::int64_t> read_counts(const json& fields, const std::string& key, const std::string& name) {
  const auto list = fields.find(key);
  const auto is_count = [](const json& item) {
    return item.is_number_unsigned() && item.get<std::int64_t>() >= 0;
  };
  if (list == fields.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_count)) {
    throw Error(fmt::format("tensor '{}' has no valid '{}'", name, key));
  }
  return list->get<std::vector<std::int64_t>>();
}

Type read_type(const json& fields, const std::string& name) {
  const auto field = fields.find("dtype");
  if (field == fields.end() || !field->is_string()) {
    throw Error(fmt::format("tensor '{}' has no 'dtype'", name));
  }
  const auto& given = field->get_ref<const std::string&>();
  for (const auto& [dtype, type] : dtypes) {
    if (dtype == given) return type;
  }
  throw Error(fmt::format("tensor '{}' has the type {}, which is not supported", name, given));
}

Entry read_entry(const std::string& name, const json& fields) {
  Entry entry{.name = name, .type = read_type(fields, name), .shape = read_counts(fields, "shape", name)};
  const std::vector<std::int64_t> offsets = read_counts(fields, "data_offsets", name);
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    throw Error(fmt::format("tensor '{}' has no valid 'data_offsets'", name));
  }
  entry.begin = offsets[0];
  entry.end = offsets[1];
  if (bytes_of(entry.type, entry.shape) != entry.end - entry.begin) {
    throw Error(fmt::format("tensor '{}' has {} bytes, which do not make {}{}", name, entry.end - entry.begin,
                            to_string(entry.type), entry.shape));
  }
  return entry;
}

void check_coverage(std::vector<Entry>& entries, std::size_t available) {
  std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
    return std::pair(a.begin, a.end) < std::pair(b.begin, b.end);
  });
  std::size_t covered = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != covered) {
      throw Error(fmt::format("tensor '{}' does not start where the one before it ends", entry.name));
    }
    covered = entry.end;
  }
  if (covered > available) throw Error(fmt::format("it is cut short by {} bytes", covered - available));
  if (covered < available) throw Error(fmt::format("it has {} bytes after its tensors", available - covered));
}

Tensors decode(const MappedFile& file) {
  const std::string_view text = header_of(file.text());
  const json header = parse_json(text);
  if (!header.is_object()) throw Error("its header is not valid JSON");
  std::vector<Entry> entries;
  for (const auto& [name, fields] : header.items()) {
    if (name != metadata_key) entries.push_back(read_entry(name, fields));
  }
  const std::size_t start = length_bytes + text.size();
  check_coverage(entries, file.size - start);
  Tensors tensors;
  for (const Entry& entry : entries) {
    tensors[entry.name] = tensor_at(file, start + entry.begin, entry.type, entry.shape);
  }
  return tensors;
}

std::map<std::string, std::string> decode_index(const MappedFile& file) {
  const json index = parse_json(file.text());
  if (!index.contains("weight_map") || !index["weight_map"].is_object())
    throw Error("it is not an index of shards, which is JSON with a 'weight_map'");
  std::map<std::string, std::string> shards;
  for (const auto& [name, shard] : index["weight_map"].items()) {
    if (!shard.is_string() || shard.get<std::string>().find('/') != std::string::npos)
      throw Error(fmt::format("the shard of {:?} is not the name of a file beside the index", name));
    shards[name] = shard.get<std::string>();
  }
  return shards;
}

std::string_view dtype_of(Type type) {
  return std::find_if(dtypes.begin(), dtypes.end(), [&](const auto& pair) { return pair.second == type; })
      ->first;
}

}  // namespace

Tensors read_safetensors(const std::filesystem::path& path) { return decode_file(path, decode); }

std::map<std::string, std::string> read_shard_index(const std::filesystem::path& path) {
  return decode_file(path, decode_index);
}

void write_safetensors(const std::filesystem::path& path, const Tensors& tensors) {
  if (tensors.contains(std::string(metadata_key))) {
    throw Error(fmt::format("cannot write '{}': a tensor cannot be named {}", path.string(), metadata_key));
  }
  // Wide elements come first, so that every tensor is aligned with no gaps.
  std::vector<std::pair<std::string, Tensor>> ordered(tensors.begin(), tensors.end());
  std::stable_sort(ordered.begin(), ordered.end(), [](const auto& a, const auto& b) {
    return size_of(a.second.type()) > size_of(b.second.type());
  });
  json header = json::object();
  std::vector<std::span<const std::byte>> parts(2);
  std::size_t offset = 0;
  for (const auto& [name, tensor] : ordered) {
    header[name] = {{"dtype", dtype_of(tensor.type())},
                    {"shape", tensor.shape()},
                    {"data_offsets", {offset, offset + tensor.bytes()}}};
    parts.emplace_back(tensor.data(), tensor.bytes());
    offset += tensor.bytes();
  }
  std::string text = header.dump(-1, ' ', false, json::error_handler_t::replace);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const std::uint64_t length = text.size();
  parts[0] = std::as_bytes(std::span(&length, 1));
  parts[1] = std::as_bytes(std::span(text));
  write_file(path, parts);
}

}  // namespace netrun::io
