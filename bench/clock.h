#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

inline double microseconds(const std::function<void()>& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

inline double median_of(int count, const std::function<double()>& sample) {
  std::vector<double> samples(count);
  std::ranges::generate(samples, sample);
  std::ranges::sort(samples);
  return samples[count / 2];
}
