#include "cli/console.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

namespace netrun::cli {

constexpr const char* erase_line = "\r\x1b[K";

void Console::say(std::string_view line) {
  clear_progress();
  fmt::print(stderr, "{}\n", line);
}

void Console::detail(std::string_view line) {
  if (verbose_) say(line);
}

void Console::progress(std::string_view stage, std::size_t done, std::size_t total) {
  if (::isatty(STDERR_FILENO) == 0 || total == 0) return;
  constexpr std::size_t width = 30;
  const std::size_t filled = width * std::min(done, total) / total;
  fmt::print(stderr, "{}{:<10}{:━<{}}{:·<{}} {}/{}", erase_line, stage, "", filled, "", width - filled, done,
             total);
  shows_bar_ = true;
}

double Console::finish_phase(std::string_view name) {
  clear_progress();
  const auto now = std::chrono::steady_clock::now();
  const double seconds = std::chrono::duration<double>(now - std::exchange(phase_start_, now)).count();
  detail(fmt::format("{:7.3f} s  {}", seconds, name));
  return seconds;
}

void Console::clear_progress() {
  if (std::exchange(shows_bar_, false)) std::fputs(erase_line, stderr);
}

}  // namespace netrun::cli
