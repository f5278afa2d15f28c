#include "backend/cuda/compiler.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <netrun/error.h>
#include <nvrtc.h>

#include <memory>
#include <vector>

#include "backend/cache.h"
#include "backend/cuda/plugin/errors.h"
#include "ir/parallel.h"
#include "kernels/kernels.h"

namespace netrun::backend::cuda {
namespace {

constexpr std::string_view cache_kind = "kernels";

void check(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) throw Error(fmt::format("NVRTC failed: {}", nvrtcGetErrorString(result)));
}

std::vector<std::string> options_for(int architecture) {
  return {
      // wgmma exists only in the variant of sm_90 that later GPUs do not promise to run.
      fmt::format("--gpu-architecture=sm_{}{}", architecture, architecture == 90 ? "a" : ""),
      "--std=c++20",
      "--device-as-default-execution-space",
      "--minimal",
      "--ptxas-options=-v",
      // We have a cache of our own, and the host program's limits are not ours to change.
      "--no-cache",
      "--modify-stack-limit=false",
  };
}

class Program {
 public:
  explicit Program(const std::string& source) {
    std::vector<const char*> texts;
    std::vector<const char*> names;
    for (const EmbeddedFile& header : kernels::headers()) {
      texts.push_back(header.text.data());
      names.push_back(header.name.data());
    }
    check(nvrtcCreateProgram(&handle_, source.c_str(), "kernel.cu", static_cast<int>(names.size()),
                             texts.data(), names.data()));
  }
  ~Program() { nvrtcDestroyProgram(&handle_); }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  nvrtcResult compile(const std::vector<std::string>& options) {
    std::vector<const char*> pointers;
    pointers.reserve(options.size());
    for (const std::string& option : options) pointers.push_back(option.c_str());
    return nvrtcCompileProgram(handle_, static_cast<int>(pointers.size()), pointers.data());
  }

  std::string output(nvrtcResult (*get_size)(nvrtcProgram, std::size_t*),
                     nvrtcResult (*get)(nvrtcProgram, char*)) const {
    std::size_t size = 0;
    check(get_size(handle_, &size));
    std::string bytes(size, '\0');
    check(get(handle_, bytes.data()));
    return bytes;
  }

 private:
  nvrtcProgram handle_ = nullptr;
};

std::string describe_toolchain(int architecture) {
  int major = 0;
  int minor = 0;
  check(nvrtcVersion(&major, &minor));
  std::string text = fmt::format("nvrtc {}.{} {}", major, minor, fmt::join(options_for(architecture), " "));
  for (const EmbeddedFile& header : kernels::headers()) {
    text += fmt::format(" {}={}", header.name, digest(header.text));
  }
  return digest(text);
}

}  // namespace

Compilation compile_source(const std::string& source, int architecture) {
  Program program(source);
  const nvrtcResult result = program.compile(options_for(architecture));
  std::string log = program.output(nvrtcGetProgramLogSize, nvrtcGetProgramLog);
  std::erase(log, '\0');
  if (result == NVRTC_ERROR_COMPILATION) {
    if (std::vector<Diagnostic> errors = script_errors(source, log); !errors.empty()) throw Error(errors);
    throw std::logic_error(fmt::format("a generated kernel does not compile:\n{}\n{}", log, source));
  }
  if (result != NVRTC_SUCCESS)
    throw Error(fmt::format("NVRTC failed: {}\n{}", nvrtcGetErrorString(result), log));
  return {.cubin = program.output(nvrtcGetCUBINSize, nvrtcGetCUBIN),
          .ptx = program.output(nvrtcGetPTXSize, nvrtcGetPTX),
          .log = log};
}

Compiler::Compiler(int architecture, bool for_later_gpu)
    : architecture_(architecture),
      keeps_ptx_(for_later_gpu),
      toolchain_(describe_toolchain(architecture) + (keeps_ptx_ ? "ptx" : "")) {}

Binaries Compiler::compile(std::span<const std::string> sources) {
  std::map<std::string, const std::string*> distinct;
  for (const std::string& source : sources) distinct.emplace(key(source), &source);
  const std::vector<std::pair<std::string, const std::string*>> jobs(distinct.begin(), distinct.end());
  ir::parallel_for(std::ssize(jobs), [&](std::int64_t job) { code(*jobs[job].second); });

  Binaries binaries;
  for (const auto& [name, source] : jobs) binaries.emplace(name, code(*source));
  return binaries;
}

void Compiler::adopt(const Binaries& binaries) {
  const std::scoped_lock lock(mutex_);
  binaries_.insert(binaries.begin(), binaries.end());
}

const std::string& Compiler::code(const std::string& source) {
  const std::string name = key(source);
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = binaries_.find(name); found != binaries_.end()) return found->second;
  }
  std::optional<std::string> binary = cache_get(cache_kind, name);
  if (!binary) {
    const Compilation compilation = compile_source(source, architecture_);
    binary = keeps_ptx_ ? compilation.ptx : compilation.cubin;
    cache_put(cache_kind, name, *binary);
  }
  const std::scoped_lock lock(mutex_);
  return binaries_.emplace(name, std::move(*binary)).first->second;
}

std::string Compiler::key(const std::string& source) const { return digest(toolchain_ + source); }

}  // namespace netrun::backend::cuda
