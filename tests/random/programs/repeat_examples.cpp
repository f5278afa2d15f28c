// Runs each example many times, all at once and beside a competing stream, and compares the bits of every
// result. See docs/testing.md.

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <atomic>
#include <chrono>
#include <future>

#include "backend/checking/random_inputs.h"
#include "backend/cpu/cpu.h"
#include "backend/cuda/gpu.h"
#include "backend/engine/engine.h"
#include "backend/running/execution.h"
#include "frontend/frontend.h"
#include "io/file.h"

namespace netrun::testing {
namespace {

namespace fs = std::filesystem;
using backend::Plan;
using Device = std::shared_ptr<backend::Device>;

/// An example's largest profile has other kernels than its first. It runs this many times less often.
constexpr int large_profile_divisor = 50;

/// Products, reductions and copies, which take multiprocessors and bandwidth at uneven times.
const std::string competitor_script = R"(input x: f16[1500, 1024]
weights w = random
output y = x |> Linear(w.a, 1536) |> softmax(0) |> transpose |> Linear(w.b, 200)
)";

/// These make a run of the decoders about as short as the others'.
const std::map<std::string, std::map<std::string, std::string>> settings{
    {"gpt2.net", {{"most", "2"}}}, {"gpt2_step.net", {{"room", "128"}}}};

/// Those that need no library of the host's.
std::vector<fs::path> find_examples(const fs::path& folder, const std::string& filter) {
  std::vector<fs::path> paths;
  for (const fs::path& path : fs::recursive_directory_iterator(folder)) {
    const fs::path kind = path.parent_path().filename();
    if (path.extension() == ".net" && kind != "layers" && kind != "plugins" &&
        path.string().find(filter) != std::string::npos)
      paths.push_back(path);
  }
  if (paths.empty()) throw Error(fmt::format("there is no such example in '{}'", folder.string()));
  std::ranges::sort(paths);
  return paths;
}

/// With random weights and no labels, so that nothing is downloaded.
ir::Graph load(const fs::path& path) {
  std::string text = io::read_text(path);
  if (const std::size_t labels = text.find("@labels("); labels != std::string::npos)
    text.erase(labels, text.find(')', labels) + 1 - labels);
  frontend::Options options;
  if (text.find("\nweights ") != std::string::npos) options.weights = "random";
  if (const auto found = settings.find(path.filename()); found != settings.end())
    options.settings = found->second;
  return frontend::compile_string(text, options, path).graph;
}

bool have_same_bits(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && std::equal(a.data(), a.data() + a.bytes(), b.data());
}

/// One example at one shape. Two sets of inputs take turns, so that a stale read would show.
class Case {
 public:
  Case(std::string name, const std::shared_ptr<const Plan>& plan, int runs)
      : name_(std::move(name)), runs_(runs), execution_(plan) {
    for (std::size_t turn = 0; turn < inputs_.size(); ++turn) {
      inputs_[turn] = backend::random_inputs(plan->graph, turn);
      for (std::size_t port = 0; const Tensor& input : inputs_[turn]) execution_.set_input(port++, input);
      execution_.trace([](const auto&, auto, auto) {});
      for (std::size_t port = 0; port < plan->graph.outputs.size(); ++port)
        expected_[turn].push_back(execution_.output(port));
    }
  }

  /// Returns whether every run gave the bits of one that went a step at a time.
  bool repeat() {
    const auto start = std::chrono::steady_clock::now();
    int changed = 0;
    for (int run = 0; run < runs_; ++run)
      changed +=
          std::ranges::equal(execution_.run(inputs_[run % 2]), expected_[run % 2], have_same_bits) ? 0 : 1;
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    fmt::print("{:<56}{:>6} runs in {:4.1f} s, {} changed\n", name_, runs_, time.count(), changed);
    std::fflush(stdout);
    return changed == 0;
  }

 private:
  std::string name_;
  int runs_;
  backend::Execution execution_;
  std::array<std::vector<Tensor>, 2> inputs_;
  std::array<std::vector<Tensor>, 2> expected_;
};

using Cases = std::vector<std::unique_ptr<Case>>;

Cases prepare(const fs::path& path, const Device& device, int runs) {
  const backend::Engine engine(load(path), device);
  const std::vector<ir::Dims> profiles = backend::profiles_of(engine.graph());
  Cases cases;
  const auto add = [&](const ir::Dims& dims, int count) {
    const std::string name = fmt::format("{} {}", path.filename().string(), backend::describe(dims));
    cases.push_back(std::make_unique<Case>(name, engine.plan(dims), count));
  };
  add(profiles.front(), runs);
  if (profiles.size() > 1 && runs >= large_profile_divisor)
    add(profiles.back(), runs / large_profile_divisor);
  return cases;
}

bool repeat_all(const std::vector<fs::path>& paths, const Device& device, int runs) {
  std::vector<std::future<Cases>> preparing;
  for (const fs::path& path : paths)
    preparing.push_back(std::async(std::launch::async, prepare, path, device, runs));
  Cases cases;
  for (auto& some : preparing) std::ranges::move(some.get(), std::back_inserter(cases));

  backend::Execution competitor(
      backend::Engine(frontend::compile_string(competitor_script).graph, device).plan({}));
  competitor.run(backend::random_inputs(competitor.plan().graph, 0));
  std::vector<std::future<bool>> results;
  for (const auto& one : cases) results.push_back(std::async(std::launch::async, &Case::repeat, one.get()));
  bool all_same = true;
  int competing_runs = 0;
  for (std::future<bool>& result : results) {
    for (; result.wait_for(std::chrono::seconds(0)) != std::future_status::ready; ++competing_runs)
      competitor.run();
    all_same = result.get() && all_same;
  }
  fmt::print("{} examples on {}, beside {} runs of a competing stream: the bits {}\n", paths.size(),
             device->name(), competing_runs, all_same ? "never changed" : "CHANGED");
  return all_same;
}

}  // namespace
}  // namespace netrun::testing

int main(int argc, char** argv) try {
  using namespace netrun;
  std::string folder = "examples";
  std::string filter;
  std::string device = "cuda";
  int runs = 10'000;
  CLI::App app(
      "Runs each example many times beside competing streams, and compares the bits of its results.");
  app.option_defaults()->always_capture_default();
  app.add_option("--examples", folder, "Their folder");
  app.add_option("--only", filter, "Those whose paths contain this");
  app.add_option("--device", device)->check(CLI::IsMember({"cpu", "cuda"}));
  app.add_option("--runs", runs, "Of each example's first profile");
  CLI11_PARSE(app, argc, argv);
  const auto opened = device == "cpu" ? backend::cpu::open_device() : backend::cuda::open_device(0);
  return testing::repeat_all(testing::find_examples(folder, filter), opened, runs) ? 0 : 1;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
