#include "cli/serving.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <system_error>

namespace netrun::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const std::string& what) {
  throw std::system_error(errno, std::generic_category(), what);
}

/// A new folder that only this user can read, and that goes with all that it holds.
class ScratchFolder {
 public:
  ScratchFolder() : path_(fs::temp_directory_path() / "netrun-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) fail(fmt::format("cannot create '{}'", path_));
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  fs::path path() const { return path_; }

 private:
  std::string path_;
};

/// The descriptor of an engine file that has no name, so that nothing is left however the server ends.
int open_copy(const Engine& engine) {
  const ScratchFolder folder;
  const fs::path file = folder.path() / "served.engine";
  engine.save(file);
  const int descriptor = open(file.c_str(), O_RDONLY);
  if (descriptor < 0) fail(fmt::format("cannot open '{}'", file.string()));
  return descriptor;
}

/// The wheel's command names its own interpreter, and a build tree has the package beside the command.
std::string prepare_python() {
  std::string python = "python3";
  const fs::path packages = fs::read_symlink("/proc/self/exe").parent_path() / "python";
  if (std::ifstream note{packages / "interpreter.txt"}) {
    std::getline(note, python);
    const char* others = std::getenv("PYTHONPATH");
    const std::string path =
        others == nullptr ? packages.string() : fmt::format("{}:{}", packages.string(), others);
    setenv("PYTHONPATH", path.c_str(), 1);
  }
  setenv("PYTHONSAFEPATH", "1", 1);  // Modules that lie beside a downloaded model must not be imported.
  const char* chosen = std::getenv("NETRUN_PYTHON");
  return chosen == nullptr ? python : chosen;
}

/// As `python/netrun/ray/__main__.py` takes them.
std::vector<std::string> server_options(const Engine& engine, const Arguments& arguments) {
  const bool on_gpu = !arguments.target.empty() || engine.device().ordinal().has_value();
  std::map<std::string, std::string> options = arguments.server;
  options.emplace("--name", fs::path(arguments.file).stem());
  options.emplace("--device", on_gpu ? "cuda" : "cpu");
  options.emplace("--engine", std::to_string(open_copy(engine)));
  std::vector<std::string> words;
  for (const auto& [option, value] : options) words.push_back(fmt::format("{}={}", option, value));
  for (const std::string& library : arguments.plugins)
    words.push_back("--plugin=" + fs::absolute(library).string());
  return words;
}

}  // namespace

void become_server(const Engine& engine, const Arguments& arguments) {
  std::vector<std::string> words = server_options(engine, arguments);
  words.insert(words.begin(), {prepare_python(), "-m", "netrun.ray"});
  std::vector<char*> pointers(words.size() + 1);
  std::transform(words.begin(), words.end(), pointers.begin(), [](std::string& word) { return word.data(); });
  execvp(pointers.front(), pointers.data());
  fail(fmt::format("NETRUN_PYTHON must name a Python with netrun and Ray: cannot start '{}'", words.front()));
}

}  // namespace netrun::cli
