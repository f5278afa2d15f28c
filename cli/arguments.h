#pragma once

#include <netrun/netrun.h>

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace netrun::cli {

enum class Command : std::uint8_t {
  run,
  check,
  build,
  bench,
  verify,
  inspect,
  import,
  calibrate,
  fmt,
  lsp,
  serve
};

using InputShapes = std::map<std::string, std::vector<std::int64_t>>;

/// From trtexec's flags.
struct StatedShapes {
  InputShapes min;
  InputShapes opt;
  InputShapes max;
  InputShapes run;
};

struct Arguments {
  Command command = Command::run;
  std::string file;
  ScriptOptions script;
  std::vector<std::string> plugins;
  Dims dims;
  StatedShapes shapes;
  /// Each `NAME=FILE` or `FILE`, as typed: only the network can tell which.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> expected;

  std::string device;
  std::string target;
  std::vector<std::string> providers;
  std::optional<std::size_t> max_workspace;
  std::optional<double> tune_seconds;
  std::optional<std::filesystem::path> timing_cache;
  std::string tactics;
  std::string save_tactics;
  std::string engine;

  /// For `calibrate`: the folder of samples, and the file to write.
  std::string data;
  std::string ranges;
  CalibrationOptions calibration;

  /// Pictures to write.
  std::string svg;
  std::string report;
  std::string trace;

  /// For `serve`: the values of the options that go on to the server.
  std::map<std::string, std::string> server;

  /// For `fmt`.
  std::vector<std::string> scripts;
  bool only_check = false;

  BenchOptions effort;
  bool profile = false;
  bool all_tactics = false;
  bool json = false;
  bool verbose = false;
};

/// A command line that makes no sense, as opposed to a fault in the files that it names.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Nothing if the words only asked for help or the version, which has then been printed.
std::optional<Arguments> parse_arguments(std::vector<std::string> words);

/// Matches each `NAME=FILE` of `option` to its port. A bare `FILE` serves the only port, or all of them if it
/// is a `.safetensors` file.
Files assign_files(const std::vector<std::string>& words, const std::vector<PortInfo>& ports,
                   std::string_view option);

}  // namespace netrun::cli
