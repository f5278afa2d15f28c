// Tries many random networks, on as many threads as OMP_NUM_THREADS allows. See docs/testing.md.

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <chrono>
#include <mutex>

#include "backend/dimensions.h"
#include "io/file.h"
#include "ir/parallel.h"
#include "tests/random/generator/generator.h"
#include "tests/random/trial/coverage.h"

namespace netrun::testing::random {
namespace {

struct Arguments {
  std::string device = "cpu";
  std::uint64_t first = 0;
  std::int64_t count = 1000;
  double seconds = 1e9;
  std::int64_t elements = 0;
  std::string script;
  std::vector<std::string> providers;
  std::vector<std::string> wanted;
  std::vector<std::string> unwanted;
  int shrinking_tries = 200;
  bool compiles = false;
  bool is_verbose = false;
};

void declare(CLI::App& app, Arguments& arguments) {
  app.option_defaults()->always_capture_default();
  app.add_option("--device", arguments.device, "cpu, cuda, or a target to plan for, such as sm_90");
  app.add_option("--first", arguments.first, "The first seed");
  app.add_option("--count", arguments.count, "How many seeds");
  app.add_option("--seconds", arguments.seconds, "Starts no network after this long");
  app.add_option("--elements", arguments.elements, "The size of the largest tensors; 0 suits the device");
  app.add_option("--script", arguments.script, "Tries this file with each seed's shape, inputs and tactics");
  app.add_option("--providers", arguments.providers, "Allows only these");
  app.add_option("--only", arguments.wanted,
                 "Takes only networks with a kind of tactic that contains one of these");
  app.add_option("--without", arguments.unwanted, "Skips such networks");
  app.add_option("--shrink", arguments.shrinking_tries, "How many smaller scripts to try for each failure");
  app.add_flag("--compile", arguments.compiles, "Compiles the kernels for a target");
  app.add_flag("--verbose", arguments.is_verbose, "Prints each script before it runs");
}

void print(const std::string& text) {
  fmt::print("{}", text);
  std::fflush(stdout);
}

std::string describe(std::uint64_t seed, const Outcome& outcome) {
  std::string text = fmt::format("# seed {} {}\n# steps:", seed, backend::describe(outcome.dims));
  for (const Use& step : outcome.steps) text += " " + step.tactic;
  return text + (outcome.failure ? "\n# FAILED: " + outcome.failure->message : "") + "\n";
}

class Campaign {
 public:
  explicit Campaign(Arguments arguments)
      : arguments_(std::move(arguments)), bench_(open_bench(arguments_.device)) {
    bench_.providers = arguments_.providers;
    bench_.compiles = arguments_.compiles;
    if (arguments_.elements > 0) bench_.most_elements = arguments_.elements;
    if (!arguments_.script.empty()) script_ = io::read_text(arguments_.script);
  }

  /// Returns whether all passed.
  bool run() {
    ir::parallel_for(arguments_.count, [&](std::int64_t i) {
      if (seconds() < arguments_.seconds) try_seed(arguments_.first + i);
    });
    print(fmt::format("{}{} networks on {} in {:.0f} s, from seed {}: {} failed\n", coverage_.table(), tried_,
                      bench_.device->name(), seconds(), arguments_.first, failed_));
    return failed_ == 0;
  }

 private:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  bool is_wanted(const std::string& script, std::uint64_t seed) const {
    if (arguments_.wanted.empty() && arguments_.unwanted.empty()) return true;
    Coverage coverage;
    coverage.add(foresee_steps(script, seed, bench_));
    const auto is_taken = [&](const std::string& kind) { return coverage.steps_of(kind) > 0; };
    return (arguments_.wanted.empty() || std::ranges::any_of(arguments_.wanted, is_taken)) &&
           std::ranges::none_of(arguments_.unwanted, is_taken);
  }

  void try_seed(std::uint64_t seed) {
    const std::string script = script_ ? *script_ : write_script(random_recipe(seed, bench_.most_elements));
    if (!is_wanted(script, seed)) return;
    if (arguments_.is_verbose) print(fmt::format("# seed {}\n{}\n", seed, script));
    const Outcome outcome = try_script(script, seed, bench_);
    if (outcome.failure || arguments_.is_verbose) print(describe(seed, outcome) + "\n");
    if (outcome.failure && !script_ && arguments_.shrinking_tries > 0) {
      const std::string small = shrink_failure(seed, *outcome.failure, bench_, arguments_.shrinking_tries);
      print(fmt::format("# Shrunk:\n{}{}\n", describe(seed, try_script(small, seed, bench_)), small));
    }
    const std::scoped_lock lock(mutex_);
    coverage_.add(outcome.steps);
    ++tried_;
    failed_ += outcome.failure ? 1 : 0;
  }

  Arguments arguments_;
  Bench bench_;
  std::optional<std::string> script_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::mutex mutex_;
  Coverage coverage_;
  int tried_ = 0;
  int failed_ = 0;
};

}  // namespace
}  // namespace netrun::testing::random

int main(int argc, char** argv) try {
  using namespace netrun::testing::random;
  CLI::App app("Runs random networks with random tactics, and compares them with the reference.");
  Arguments arguments;
  declare(app, arguments);
  CLI11_PARSE(app, argc, argv);
  return Campaign(std::move(arguments)).run() ? 0 : 1;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
