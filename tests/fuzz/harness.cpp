#include "tests/fuzz/harness.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <netrun/error.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <csignal>
#include <limits>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

namespace netrun::fuzz {
namespace {

/// Aborts once an input has had its time. libFuzzer's own limit goes by the clock, and so by the machine's
/// load.
void start_timer() {
  constexpr itimerval limit{.it_value = {.tv_sec = 20}};
  std::signal(SIGPROF, [](int /*signal*/) {
    constexpr std::string_view message = "ERROR: the input has used up its CPU time\n";
    std::ignore = ::write(STDERR_FILENO, message.data(), message.size());
    std::abort();
  });
  ::setitimer(ITIMER_PROF, &limit, nullptr);
}

}  // namespace

std::int64_t Random::integer_for(std::int64_t number) {
  constexpr std::array edges{8, 16, 31, 32, 40, 62, 63, 63};
  const std::uint64_t nudge = below(3) - 1;
  if (one_in(3)) return static_cast<std::int64_t>(number + nudge);
  if (!one_in(3)) return static_cast<std::int64_t>(below(10)) - 3;
  const std::uint64_t edge = (std::uint64_t{1} << pick(edges)) + nudge;
  return static_cast<std::int64_t>(one_in(4) ? -edge : edge);
}

double Random::real() {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const std::array reals{0.0, -0.0, 0.5, 1.0, -1.0, 2.0, 1e-30, 1e19, -1e19, 1e308, infinity, std::nan("")};
  return pick(reals);
}

std::string mutate_bytes(std::string input) {
  constexpr std::size_t room = 64;
  const std::size_t size = input.size();
  input.resize(size + room);
  input.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(input.data()), size, input.size()));
  return input;
}

Pipe::Pipe(std::string_view bytes) {
  constexpr std::size_t usual_capacity = 1 << 16;
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_NONBLOCK) != 0) throw std::runtime_error("cannot make a pipe");
  descriptor_ = ends[0];
  if (bytes.size() > usual_capacity) ::fcntl(ends[1], F_SETPIPE_SZ, static_cast<int>(bytes.size()));
  if (::write(ends[1], bytes.data(), bytes.size()) != std::ssize(bytes))
    throw std::runtime_error("the input does not fit a pipe");
  ::close(ends[1]);
}

Pipe::~Pipe() { ::close(descriptor_); }

std::filesystem::path Pipe::path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

void touch(const std::byte* bytes, std::size_t size) {
  static std::string copy;
  copy.assign(reinterpret_cast<const char*>(bytes), size);
}

}  // namespace netrun::fuzz

// NOLINTBEGIN(readability-identifier-naming): libFuzzer calls these.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  netrun::fuzz::start_timer();
  try {
    netrun::fuzz::read({reinterpret_cast<const char*>(data), size});
  } catch (const netrun::Error& error) {
    if (error.diagnostics().empty() || error.diagnostics().front().message.empty())
      throw std::logic_error("an error says nothing");
  }
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t max_size,
                                               unsigned seed) {
  netrun::fuzz::Random random(seed);
  std::string input(data, data + size);
  input = random.one_in(8) ? netrun::fuzz::mutate_bytes(input) : netrun::fuzz::mutate(input, random);
  return std::copy_n(input.begin(), std::min(input.size(), max_size), data) - data;
}
// NOLINTEND(readability-identifier-naming)
