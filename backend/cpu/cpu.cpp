#include "backend/cpu/cpu.h"

#include <cpuid.h>
#include <fmt/format.h>
#include <netrun/error.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>

#include "backend/cpu/limits.h"
#include "backend/cpu/primitives.h"
#include "backend/cpu/tactics.h"
#include "backend/memory_plan.h"
#include "backend/operands.h"
#include "backend/plugin/lowering.h"
#include "backend/plugin/tactics.h"

namespace netrun::backend::cpu {
namespace {

class HostRecording final : public Recording {
 public:
  explicit HostRecording(std::vector<Launch> launches) : launches_(std::move(launches)) {}

  void enqueue() override {
    for (const Launch& launch : launches_) launch();
  }

  double time(int replays) override {
    const auto start = std::chrono::steady_clock::now();
    for (int replay = 0; replay < replays; ++replay) enqueue();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count() /
           replays;
  }

 private:
  std::vector<Launch> launches_;
};

/// Does each piece of work as it is given, so there is never any to wait for.
class HostStream final : public Stream {
 public:
  void upload(void* to, std::span<const std::byte> from) override {
    std::ranges::copy(from, static_cast<std::byte*>(to));
  }
  void download(std::span<std::byte> to, const void* from) override {
    std::copy_n(static_cast<const std::byte*>(from), to.size(), to.data());
  }
  void fill(void* to, std::byte value, std::size_t bytes) override {
    std::fill_n(static_cast<std::byte*>(to), bytes, value);
  }
  void copy(void* to, const void* from, std::size_t bytes) override {
    std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
  }
  std::unique_ptr<Recording> record(std::vector<Launch> launches) override {
    return std::make_unique<HostRecording>(std::move(launches));
  }
  void synchronize() override {}
};

/// The brand string, which three CPUID leaves hold, padded with spaces.
std::string processor_name() {
  constexpr unsigned first_leaf = 0x80000002;
  std::array<unsigned, 13> words{};
  for (unsigned leaf = 0; leaf < 3; ++leaf) {
    unsigned* part = &words[4 * leaf];
    __get_cpuid(first_leaf + leaf, part, part + 1, part + 2, part + 3);
  }
  std::string name(reinterpret_cast<const char*>(words.data()));
  name.erase(name.find_last_not_of(' ') + 1);
  return name.erase(0, name.find_first_not_of(' '));
}

class Processor final : public Device {
 public:
  explicit Processor(Allocate allocate) : allocate_(std::move(allocate)) {}

  std::string target() const override { return "cpu"; }
  std::string name() const override {
    const int threads = ir::thread_count();
    return fmt::format("{}, {} {}", processor_name(), threads, threads == 1 ? "thread" : "threads");
  }
  bool can_run() const override { return true; }
  Limits limits() const override { return processor_limits(); }

  std::optional<CallLayouts> claim(const ir::Graph& graph, const ir::Node& call) const override {
    return ir::is_plugin(call) ? claim_plugin(graph, call, false) : claim_call(graph, call);
  }
  std::vector<Tactic> offer(const Step& step) const override {
    if (const ir::Node* node = unfused_node(step)) return {primitive_tactic(step, *node)};
    if (!has_plugin(step)) return offer_tactics(step);
    const std::optional<PluginStep> plugin = PluginStep::of(step, limits());
    // Offering changes nothing, but a plugin allocates once it is bound.
    return plugin ? offer_plugin_class(*plugin, const_cast<Processor&>(*this)) : std::vector<Tactic>{};
  }

  // No tactic here has sources.
  Binaries compile(std::span<const std::string> /*sources*/) override { return {}; }
  void adopt(const Binaries& /*binaries*/) override {}

  Buffer allocate(std::size_t bytes) override {
    if (allocate_) return allocate_(bytes);
    void* memory = std::aligned_alloc(block_alignment, align_block(std::max<std::size_t>(bytes, 1)));
    if (memory == nullptr) throw OutOfMemory(fmt::format("cannot allocate {} bytes: out of memory", bytes));
    return {static_cast<std::byte*>(memory), std::free};
  }
  std::unique_ptr<Stream> create_stream() override { return std::make_unique<HostStream>(); }

 private:
  Allocate allocate_;
};

}  // namespace

std::shared_ptr<Device> open_device(Allocate allocate) {
  return std::make_shared<Processor>(std::move(allocate));
}

}  // namespace netrun::backend::cpu
