#pragma once

#include <mutex>
#include <span>
#include <string>

#include "backend/device.h"

namespace netrun::backend::cuda {

struct Compilation {
  std::string cubin;
  std::string ptx;
  /// With ptxas's report of registers, spills and the optimisations that it gave up.
  std::string log;
};

/// Runs NVRTC on one source, which may include the headers in `kernels/`. Needs no driver.
Compilation compile_source(const std::string& source, int architecture);

/// The compiled kernels of one architecture, in memory and in the disk cache. Thread-safe.
class Compiler {
 public:
  /// With `for_later_gpu` it keeps PTX, which the driver finishes, in place of cubins.
  explicit Compiler(int architecture, bool for_later_gpu = false);

  /// As `Device::compile` and `Device::adopt`.
  Binaries compile(std::span<const std::string> sources);
  void adopt(const Binaries& binaries);

  /// The code of one source, compiled now if need be. It stays valid as long as the compiler.
  const std::string& code(const std::string& source);

 private:
  std::string key(const std::string& source) const;

  int architecture_;
  bool keeps_ptx_;
  /// A digest of all that affects the code apart from its source.
  std::string toolchain_;
  std::mutex mutex_;
  Binaries binaries_;
};

}  // namespace netrun::backend::cuda
