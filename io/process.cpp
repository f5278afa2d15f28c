#include "io/process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <netrun/error.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <system_error>

#include "io/descriptor.h"

namespace netrun::io {
namespace {

[[noreturn]] void fail(std::string_view action, int code = errno) {
  throw Error(fmt::format("cannot {}: {}", action, std::generic_category().message(code)));
}

struct Channel {
  Descriptor ours;
  Descriptor theirs;
};

Channel open_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail("open a pipe");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

/// Programs draw progress bars only on a terminal, so this is one, as wide as the user's.
Channel open_terminal() {
  Descriptor ours(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  std::array<char, 128> name{};
  if (!ours.is_open() || ::unlockpt(ours.get()) != 0 ||
      ::ptsname_r(ours.get(), name.data(), name.size()) != 0) {
    fail("open a terminal");
  }
  Descriptor theirs(::open(name.data(), O_RDWR | O_NOCTTY | O_CLOEXEC));
  termios mode{};
  if (::tcgetattr(theirs.get(), &mode) != 0) fail("open a terminal");
  ::cfmakeraw(&mode);
  ::tcsetattr(theirs.get(), TCSANOW, &mode);
  if (winsize size{}; ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0) {
    ::ioctl(theirs.get(), TIOCSWINSZ, &size);
  }
  return {std::move(ours), std::move(theirs)};
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

pid_t spawn(std::vector<std::string> command, std::vector<std::string> variables, const Descriptor& errors) {
  std::vector<std::string> environment;
  for (char** inherited = environ; *inherited != nullptr; ++inherited) environment.emplace_back(*inherited);
  for (std::string& variable : variables) {
    const std::string prefix = variable.substr(0, variable.find('=') + 1);
    std::erase_if(environment, [&](const std::string& entry) { return entry.starts_with(prefix); });
    environment.push_back(std::move(variable));
  }
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, errors.get(), STDERR_FILENO);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  const int code = ::posix_spawn(&child, command.front().c_str(), &actions, nullptr,
                                 pointers_to(command).data(), pointers_to(environment).data());
  ::posix_spawn_file_actions_destroy(&actions);
  if (code != 0) fail(fmt::format("run '{}'", command.front()), code);
  return child;
}

/// Reads to the end. A progress bar is a line that is redrawn after a carriage return, and several bars are
/// reached by empty lines; all other lines are messages.
std::string collect_messages(const Descriptor& from, bool shows_progress) {
  std::string messages;
  bool in_bar = false;
  bool among_bars = false;
  std::array<char, 4096> block{};
  while (const ssize_t count = ::read(from.get(), block.data(), block.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) break;  // A terminal ends with an error.
    std::string bars;
    for (const char character : std::string_view(block.data(), count)) {
      if (character == '\r') in_bar = among_bars = true;
      if (!in_bar && character != '\n') among_bars = false;
      (among_bars ? bars : messages) += character;
      if (character == '\n') in_bar = false;
    }
    if (shows_progress) std::fwrite(bars.data(), 1, bars.size(), stderr);
  }
  return messages;
}

std::vector<std::filesystem::path> program_folders() {
  const char* path = std::getenv("PATH");
  std::istringstream list(path != nullptr ? path : "");
  std::vector<std::filesystem::path> folders;
  for (std::string folder; std::getline(list, folder, ':');) folders.emplace_back(folder);
  if (Dl_info library{}; ::dladdr(reinterpret_cast<void*>(&program_folders), &library) != 0)
    folders.push_back(std::filesystem::path(library.dli_fname).parent_path() / "netrun");
  return folders;
}

}  // namespace

std::optional<std::filesystem::path> path_from_environment(const char* variable) {
  const char* value = std::getenv(variable);
  if (value == nullptr || *value == '\0') return std::nullopt;
  const std::string_view text = value;
  const char* home = std::getenv("HOME");
  return text.starts_with("~/") && home != nullptr ? std::filesystem::path(home) / text.substr(2)
                                                   : std::filesystem::path(text);
}

std::optional<std::filesystem::path> find_program(const std::string& name) {
  for (const std::filesystem::path& folder : program_folders()) {
    std::filesystem::path candidate = folder / name;
    // An empty entry would run a program that merely lies in the current folder.
    if (folder.empty() || ::access(candidate.c_str(), X_OK) != 0) continue;
    if (std::filesystem::is_regular_file(candidate)) return candidate;
  }
  return std::nullopt;
}

Outcome run_program(std::vector<std::string> command, std::vector<std::string> variables) {
  const bool shows_progress = ::isatty(STDERR_FILENO) != 0;
  Channel errors = shows_progress ? open_terminal() : open_pipe();
  const pid_t child = spawn(std::move(command), std::move(variables), errors.theirs);
  errors.theirs.close();
  Outcome outcome{.messages = collect_messages(errors.ours, shows_progress)};
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  outcome.succeeded = WIFEXITED(status) && WEXITSTATUS(status) == 0;
  return outcome;
}

}  // namespace netrun::io
