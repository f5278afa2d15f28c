#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "backend/device.h"

namespace netrun::backend::test {

/// A tactic that a test wants offered.
struct Offer {
  enum class Flaw : std::uint8_t { none, wrong_result, writes_nothing, unsupported };

  std::string name = "plain";
  double estimated_us = 1;
  double actual_us = 1;
  std::string provider = "netrun";
  double startup_us = 0;
  Flaw flaw = Flaw::none;
};

/// The region's nodes that run, as `c` for a call and `f` for a formula.
std::string pattern_of(const Step& step);

/// Runs regions on the evaluator, through their layouts, and keeps time by a clock that only its tactics
/// move. It claims convolutions, with channels last in vectors of 4.
class FakeDevice : public Device {
 public:
  std::string target() const override { return target_name; }
  std::string name() const override { return "fake"; }
  bool can_run() const override { return runs; }
  Limits limits() const override { return {100, 1000, 10, 1}; }
  std::optional<CallLayouts> claim(const ir::Graph& graph, const ir::Node& call) const override;
  std::vector<Tactic> offer(const Step& step) const override;
  Binaries compile(std::span<const std::string> sources) override;
  void adopt(const Binaries& binaries) override;
  Buffer allocate(std::size_t bytes) override;
  std::unique_ptr<Stream> create_stream() override;

  std::string target_name = "fake";
  bool runs = true;
  /// By pattern; `*` stands for all others.
  std::map<std::string, std::vector<Offer>> offers{{"c", {{}}}, {"f", {{}}}, {"cf", {{}}}};
  /// Multiplies each timing, given its number.
  std::function<double(int)> clock_error = [](int) { return 1; };

  struct Log {
    std::mutex mutex;
    /// Sources that were compiled rather than adopted.
    std::vector<std::string> compiled;
    std::set<std::string> available;
    int allocations = 0;
    int packings = 0;
    int timings = 0;
    /// By step name, a digest of each different set of inputs that it ran on.
    std::map<std::string, std::set<std::string>> inputs_seen;
  };
  mutable Log log;

 private:
  Tactic make_tactic(const Step& step, const Offer& offer) const;
};

}  // namespace netrun::backend::test
