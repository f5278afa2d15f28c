#include <doctest/doctest.h>

#include <algorithm>
#include <random>

#include "io/file.h"
#include "io/npy.h"
#include "io/safetensors.h"
#include "tests/scratch.h"

// tests/python/test_files.py checks these formats against their own libraries; this is about damage.

namespace netrun::io {
namespace {

using testing::Scratch;

std::string safetensors(const std::string& header, const std::string& data) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

std::string entry(const std::string& name, const std::string& shape, const std::string& offsets,
                  const std::string& dtype = "I16") {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets +
         "}";
}

std::string npy(const std::string& descriptor, const std::string& shape, const std::string& data) {
  const std::string header =
      "{'descr': " + descriptor + ", 'fortran_order': False, 'shape': " + shape + "}\n";
  return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header + data;
}

Tensor counting(Type type, const std::vector<std::int64_t>& shape) {
  const Tensor tensor(Type::i32, shape);
  int next = 0;
  for (int& element : tensor.elements<int>()) element = next++;
  return tensor.to(type);
}

std::string bytes(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), tensor.bytes()};
}

TEST_CASE("safetensors keep every type and shape") {
  const Scratch scratch;
  Tensors tensors{{"scalar", counting(Type::f32, {})}, {"empty \"é\"", counting(Type::f64, {2, 0})}};
  for (int i = 0; i <= static_cast<int>(Type::boolean); ++i) {
    tensors[std::to_string(i)] = counting(static_cast<Type>(i), {3, 5});
  }
  write_safetensors(scratch / "t", tensors);
  const Tensors loaded = read_safetensors(scratch / "t");
  REQUIRE(loaded.size() == tensors.size());
  for (const auto& [name, tensor] : tensors) {
    CHECK(loaded.at(name).type() == tensor.type());
    CHECK(loaded.at(name).shape() == tensor.shape());
    CHECK(bytes(loaded.at(name)) == bytes(tensor));
  }
}

TEST_CASE("tensors are aligned wherever they lie in the file") {
  const Scratch scratch;
  for (const std::string padding : {"", " "}) {
    const std::string file = safetensors("{" + entry("a", "[2]", "[0,4]") + "}" + padding, "\1\2\3\4");
    const Tensor tensor = read_safetensors(scratch.write("t", file)).at("a");
    CHECK(reinterpret_cast<std::uintptr_t>(tensor.data()) % 2 == 0);
    CHECK(tensor.elements<std::int16_t>()[1] == 0x0403);
  }
}

TEST_CASE("a safetensors header is not trusted") {
  const Scratch scratch;
  const auto read = [&](const std::string& entries) {
    return read_safetensors(scratch.write("t", safetensors("{" + entries + "}", "1234")));
  };
  CHECK_ERROR(read(entry("a", "[3]", "[0,6]")), "cut short by 2 bytes");
  CHECK_ERROR(read(entry("a", "[1]", "[0,2]")), "2 bytes after its tensors");
  CHECK_ERROR(read(entry("a", "[3]", "[0,4]")), "'a' has 4 bytes, which do not make i16[3]");
  CHECK_ERROR(read(entry("a", "[4294967296,4294967296]", "[0,0]")), "do not make");
  CHECK_ERROR(read(entry("a", "[-2]", "[0,4]")), "no valid 'shape'");
  CHECK_ERROR(read(entry("a", "[2]", "[4,0]")), "no valid 'data_offsets'");
  CHECK_ERROR(read(entry("a", "[2]", "[0,18446744073709551615]")), "no valid 'data_offsets'");
  CHECK_ERROR(read(entry("a", "[2]", "[0,4]") + "," + entry("b", "[1]", "[2,4]")), "'b' does not start");
  CHECK_ERROR(read(entry("a", "[4]", "[0,4]", "F8_E5M2")), "F8_E5M2, which is not supported");
  CHECK_ERROR(read(R"("a":1)"), "no 'dtype'");
  CHECK_ERROR(read("a"), "not valid JSON");
}

TEST_CASE("what is mistaken for weights is named") {
  const Scratch scratch;
  CHECK_ERROR(read_safetensors(scratch.write("t", "version https://git-lfs.github.com/spec/v1")), "Git LFS");
  CHECK_ERROR(read_safetensors(scratch.write("t", "PK\3\4 and more")), "PyTorch checkpoint");
  CHECK_ERROR(read_safetensors(scratch.write("t", "<!DOCTYPE html>")), "not a safetensors file");
}

TEST_CASE("a NumPy header is not trusted") {
  const Scratch scratch;
  const auto read = [&](const std::string& file) { return read_npy(scratch.write("t", file)); };
  CHECK(read(npy("'<i2'", "(1L, 2L)", "1234")).shape() == std::vector<std::int64_t>{1, 2});
  CHECK(bytes(read(npy("'|b1'", "(2,)", "\1\7"))) == "\1\1");
  CHECK_ERROR(read(npy("'<i2'", "(3,)", "1234")), "cut short by 2 bytes");
  CHECK_ERROR(read(npy("'<i2'", "(-2,)", "1234")), "damaged");
  CHECK_ERROR(read(npy("'<i2'", "(4294967296, 4294967296)", "")), "damaged");
  CHECK_ERROR(read(npy("'|O'", "()", "")), "type '|O'");
  CHECK_ERROR(read(npy("[('a', '<i2')]", "(2,)", "1234")), "records");
}

/// Every truncation must be refused, and a changed byte may only be refused or read within the file.
template <class Read>
void damage(const Scratch& scratch, Read read) {
  const std::string file(map_file(scratch / "good").text());
  for (std::size_t size = 0; size < file.size(); ++size) {
    CHECK_THROWS_AS(read(scratch.write("bad", file.substr(0, size))), Error);
  }
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    std::string changed = file;
    changed[random() % file.size()] =
        trial % 2 == 0 ? static_cast<char>(random()) : file[random() % file.size()];
    try {
      CHECK(bytes(read(scratch.write("bad", changed))).size() <= file.size());
    } catch (const Error& error) {
      CHECK(error.what() == doctest::Contains("bad'"));
    }
  }
}

TEST_CASE("damaged tensor files give errors, not crashes") {
  const Scratch scratch;
  write_npy(scratch / "good", counting(Type::f32, {2, 3}));
  damage(scratch, read_npy);
  write_safetensors(scratch / "good", {{"a", counting(Type::f32, {2, 3})}});
  damage(scratch, [](const auto& path) { return read_safetensors(path).begin()->second; });
}

}  // namespace
}  // namespace netrun::io
