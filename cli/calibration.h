#pragma once

#include <netrun/calibration.h>

#include <string>

namespace netrun::cli {

struct CalibrateResult {
  std::string device;
  Calibration calibration;
  std::string path;
};

void print_text(const CalibrateResult& result);
void print_json(const CalibrateResult& result);

}  // namespace netrun::cli
