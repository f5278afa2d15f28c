#pragma once

#include <netrun/netrun.h>
#include <netrun/pictures.h>

#include <optional>
#include <string>
#include <vector>

// What each command found. `text.cpp` and `json.cpp` print them on standard output.

namespace netrun::cli {

/// Where, and at which shape, a result was had.
struct Setting {
  std::string device;
  Dims dims;
};

struct RunResult {
  Setting setting;
  std::vector<PortInfo> ports;
  Tensors outputs;
};

struct BuildResult {
  std::string device;
  std::vector<Dims> shapes;
  std::string path;
  double seconds = 0;
};

struct BenchResult {
  Setting setting;
  Benchmark benchmark;
  double build_seconds = 0;
  std::optional<Profile> profile;
  std::vector<Listing> listings;

  double items_per_second() const { return 1000.0 * benchmark.batch / benchmark.median_ms; }
};

struct VerifyResult {
  Setting setting;
  Verification verification;
};

struct InspectResult {
  Setting setting;
  Inspection inspection;
  std::vector<LayerInfo> layers;
};

/// As `NVIDIA H100 80GB HBM3, batch=8`.
std::string describe(const Setting& setting);

void print_text(const Signature& signature);
void print_text(const RunResult& result);
void print_text(const BuildResult& result);
void print_text(const BenchResult& result);
void print_text(const VerifyResult& result);
void print_text(const InspectResult& result);

void print_json(const Signature& signature);
void print_json(const RunResult& result);
void print_json(const BuildResult& result);
void print_json(const BenchResult& result);
void print_json(const VerifyResult& result);
void print_json(const InspectResult& result);

}  // namespace netrun::cli
