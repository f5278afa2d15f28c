#include <doctest/doctest.h>

#include <map>
#include <optional>

#include "io/file.h"
#include "io/locator.h"
#include "tests/scratch.h"

namespace netrun::io {
namespace {

namespace fs = std::filesystem;

const std::string commit(40, 'a');

/// An empty cache, and an `hf` of its own that records its arguments, so that no test reaches the network.
class Hub : public testing::Scratch {
 public:
  Hub() {
    set("HF_HUB_CACHE", (path() / "cache").c_str());
    set("PATH", (path().string() + ":/usr/bin:/bin").c_str());
    install_client("exit 1");
  }
  Hub(const Hub&) = delete;
  Hub& operator=(const Hub&) = delete;
  ~Hub() {
    for (const auto& [name, value] : saved_) assign(name, value ? value->c_str() : nullptr);
  }

  void set(const std::string& name, const char* value) {
    const char* old = std::getenv(name.c_str());
    saved_.emplace(name, old != nullptr ? std::optional<std::string>(old) : std::nullopt);
    assign(name, value);
  }

  void install_client(const std::string& body) const {
    const std::string script = "#!/bin/sh\ncd \"${0%/*}\"\nprintf '%s|' \"$@\" >> arguments\n" + body;
    fs::permissions(write("hf", script), fs::perms::owner_all);
  }

  fs::path add(const std::string& cache, const std::string& revision, const std::string& file) const {
    write(cache + "/models--me--net/refs/" + revision, commit);
    return write(cache + "/models--me--net/snapshots/" + commit + "/" + file, "weights");
  }

  bool ran_client() const { return fs::exists(path() / "arguments"); }

 private:
  static void assign(const std::string& name, const char* value) {
    value != nullptr ? ::setenv(name.c_str(), value, 1) : ::unsetenv(name.c_str());
  }

  std::map<std::string, std::optional<std::string>> saved_;
};

fs::path locate(const std::string& address) { return Locator().locate(address); }

TEST_CASE("a plain path is relative to the folder") {
  CHECK(Locator("scripts").locate("w.safetensors") == "scripts/w.safetensors");
  CHECK(Locator("scripts").locate("/w.safetensors") == "/w.safetensors");
}

TEST_CASE("a cached file is found without the client") {
  const Hub hub;
  const fs::path weights = hub.add("cache", "main", "model.safetensors");
  const fs::path nested = hub.add("cache", "refs/pr/1", "sub/a.json");
  CHECK(locate("hf://me/net") == weights);
  CHECK(locate("hf://me/net@" + commit) == weights);
  CHECK(locate("hf://me/net@refs%2Fpr%2F1/sub/a.json") == nested);
  CHECK(!hub.ran_client());
}

TEST_CASE("the cache is where the client would look") {
  Hub hub;
  hub.set("HF_HUB_CACHE", nullptr);
  hub.set("HF_HOME", nullptr);
  hub.set("XDG_CACHE_HOME", nullptr);
  const auto expect = [&](const char* variable, const std::string& value, const std::string& cache) {
    hub.set(variable, value.c_str());
    const fs::path file = hub.add(cache, "main", "model.safetensors");
    CHECK(locate("hf://me/net") == file);
  };
  expect("HOME", hub.path(), ".cache/huggingface/hub");
  expect("XDG_CACHE_HOME", hub / "xdg", "xdg/huggingface/hub");
  expect("HF_HOME", "~/hf-home", "hf-home/hub");
  expect("HF_HUB_CACHE", hub / "direct", "direct");
}

TEST_CASE("a miss runs the client once, with names as plain arguments") {
  const Hub hub;
  hub.add("remote", "v1", "a $(b); c");
  hub.install_client("mv remote cache");
  for (int time = 0; time < 2; ++time) CHECK(read_text(locate("hf://me/net@v1/a $(b); c")) == "weights");
  CHECK(read_text(hub / "arguments") ==
        "download|--revision=v1|--cache-dir=" + (hub / "cache").string() + "|--|me/net|a $(b); c|");
}

TEST_CASE("a failed download is one message with its cause") {
  const Hub hub;
  hub.install_client(R"(printf 'Warning: w\n\r 5%%\r 9%%\nError: Model not found.\nHint: h\n' >&2; exit 1)");
  CHECK_THROWS_WITH(locate("hf://me/net"),
                    "error: cannot download model.safetensors from hf://me/net: Model not found.");
  hub.install_client(R"(printf 'Traceback:\n  frame\nConnectError: no route\n\n' >&2; exit 1)");
  CHECK_ERROR(locate("hf://me/net"), "hf://me/net: ConnectError: no route");
  hub.install_client("exit 0");
  CHECK_ERROR(locate("hf://me/net"), "did not put it in");
}

TEST_CASE("names cannot become options or leave the cache") {
  const Hub hub;
  for (const std::string name : {"", "me", "me/", "/net", "-me/net", "me/--help", "me/a--b", "../net",
                                 "me/..", "me/net@", "me/net@..", "me/net@..%2Fx", "me/net@-x", "me/net/../x",
                                 "me/net//x", "me/net/-x", "me/net/sub/", "me/net/a\nb", "me/n t"}) {
    CAPTURE(name);
    CHECK_ERROR(locate("hf://" + name), "is not of the form");
  }
  CHECK(!hub.ran_client());
}

TEST_CASE("a confined script reaches only the repositories that are listed") {
  const Hub hub;
  const fs::path weights = hub.add("cache", "main", "model.safetensors");
  const auto confined = [](const std::string& allowed) {
    return Locator("", Confinement(std::vector{allowed}));
  };
  for (const char* allowed : {"hf://", "hf://me", "hf://me/", "hf://me/net"})
    CHECK(confined(allowed).locate("hf://me/net") == weights);
  for (const std::string& allowed :
       std::vector<std::string>{"hf://m", "hf://me/ne", "hf://you", hub.path()}) {
    CHECK_ERROR(confined(allowed).locate("hf://me/net"), "'hf://me/net': it is outside");
    CHECK_ERROR(confined(allowed).locate("hf://me/uncached"), "'hf://me/uncached': it is outside");
    CHECK_ERROR(confined(allowed).is_at_hand("hf://me/net/a"), "it is outside");
  }
  CHECK(!hub.ran_client());
  for (const char* part : {"hf://me/net@v1", "hf://me/net/a"}) CHECK_ERROR(confined(part), "only a whole");
}

}  // namespace
}  // namespace netrun::io
