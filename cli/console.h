#pragma once

#include <netrun/netrun.h>

#include <chrono>
#include <string_view>

namespace netrun::cli {

/// Everything that goes to standard error.
class Console {
 public:
  explicit Console(bool verbose) : verbose_(verbose) {}
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { clear_progress(); }

  void say(std::string_view line);
  /// Said only with `--verbose`.
  void detail(std::string_view line);
  /// A bar that is redrawn in place, and only on a terminal.
  void progress(std::string_view stage, std::size_t done, std::size_t total);
  /// Marks the end of a phase, which began where the last one ended, and returns its seconds.
  double finish_phase(std::string_view name);

 private:
  void clear_progress();

  bool verbose_;
  bool shows_bar_ = false;
  std::chrono::steady_clock::time_point phase_start_ = std::chrono::steady_clock::now();
};

}  // namespace netrun::cli
