#include "io/file.h"

#include <doctest/doctest.h>

#include "io/labels.h"
#include "tests/scratch.h"

namespace netrun::io {
namespace {

namespace fs = std::filesystem;
using testing::Scratch;
using Names = std::vector<std::string>;

TEST_CASE("a file that cannot be read is named with the cause") {
  const Scratch scratch;
  CHECK_ERROR(map_file(scratch / "absent"), "absent': No such file or directory");
  CHECK_ERROR(map_file(scratch.path()), "Is a directory");
  CHECK(map_file(scratch.write("empty", "")).size == 0);
}

TEST_CASE("writing to a mapped file's bytes leaves the file alone") {
  const Scratch scratch;
  const fs::path path = scratch.write("a", "abc");
  *map_file(path).at(1) = std::byte{'x'};
  CHECK(read_text(path) == "abc");
}

TEST_CASE("a file read in pieces is whole, and stays as it was") {
  const Scratch scratch;
  std::string contents;
  for (int number = 0; contents.size() < 9'000'000; ++number) contents += std::to_string(number);
  FileCopy copy(scratch.write("a", contents));
  copy.read_up_to(5);
  std::string start;
  copy.read_up_to(2 * contents.size(), [&] { start = copy.memory().text().substr(0, 5); });
  CHECK(start == "01234");
  CHECK(FileCopy(scratch.write("a", "")).memory().size == 0);
  CHECK(copy.memory().text().compare(contents) == 0);
}

TEST_CASE("a file that shrinks while it is copied is an error") {
  const Scratch scratch;
  const fs::path path = scratch.write("a", "abcdef");
  FileCopy copy(path);
  fs::resize_file(path, 3);
  CHECK_ERROR(copy.read_up_to(6), "it shrank meanwhile");
}

TEST_CASE("text reads the same however it was saved") {
  for (const char* text : {"é\n\nb\n", "é\r\n\r\nb\r\n", "é\r\rb\r", "\xEF\xBB\xBFé\r\n\nb\r"}) {
    CHECK(clean_text(text, "t") == "é\n\nb\n");
  }
}

TEST_CASE("text that is not UTF-8 is refused") {
  CHECK_ERROR(clean_text(std::string("\xFF\xFEx\0", 4), "t"), "UTF-16");
  CHECK_ERROR(clean_text("a\r\ncaf\xE9 x", "t"), "line 2 has the byte 0xe9");
  for (const char* text : {"\xC3", "\xC0\xAF", "\xED\xA0\x80", "\xF4\x90\x80\x80"}) {
    CHECK_ERROR(clean_text(text, "t"), "not UTF-8");
  }
}

TEST_CASE("writing replaces a file whole, through links, and keeps its permissions") {
  const Scratch scratch;
  const fs::path path = scratch.write("a", "old");
  fs::permissions(path, fs::perms::owner_all);
  fs::create_symlink(path, scratch / "link");
  const MappedFile reader = map_file(path);

  write_file(scratch / "link", "newer");
  CHECK(reader.text().compare("old") == 0);
  CHECK(read_text(path) == "newer");
  CHECK(fs::status(path).permissions() == fs::perms::owner_all);
  CHECK(std::distance(fs::directory_iterator(scratch.path()), {}) == 2);
}

TEST_CASE("a path that cannot be written is known in advance") {
  const Scratch scratch;
  CHECK_ERROR(write_file(scratch / "no/a", ""), "no/a': No such file or directory");
  CHECK_ERROR(check_writable(scratch / "no/a"), "no/a': No such file or directory");
  CHECK_ERROR(check_writable(scratch.path()), "Is a directory");
  CHECK_ERROR(check_writable(scratch.write("file", "") / "a"), "Not a directory");
  CHECK_NOTHROW(check_writable(scratch / "a"));
}

TEST_CASE("labels come from a config, a list or lines") {
  const Scratch scratch;
  const Names expected{"cat", "[dog], pet"};
  CHECK(read_labels(scratch.write("c.json", R"({"id2label": {"1": "[dog], pet", "0": "cat"}})")) == expected);
  CHECK(read_labels(scratch.write("l.JSON", R"(["cat", "[dog], pet"])")) == expected);
  CHECK(read_labels(scratch.write("l.txt", "cat \r\n\t[dog], pet\r\n\r\n")) == expected);
}

TEST_CASE("labels that could be misnumbered are refused") {
  const Scratch scratch;
  CHECK_ERROR(read_labels(scratch.write("a.json", R"({"id2label": {"1": "a"}})")), "no entry for 0");
  CHECK_ERROR(read_labels(scratch.write("a.json", R"({"labels": []})")), "neither a list");
  CHECK_ERROR(read_labels(scratch.write("a.json", R"(["a", 1])")), "label 1 is not a string");
  CHECK_ERROR(read_labels(scratch.write("a.json", "[\n\"a\",]")), "line 2");
  CHECK_ERROR(read_labels(scratch.write("a.txt", "a\n\nb")), "line 2 is blank");
  CHECK_ERROR(read_labels(scratch.write("a.txt", "\n")), "it has none");
}

}  // namespace
}  // namespace netrun::io
