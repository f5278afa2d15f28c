#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "backend/plan.h"

namespace netrun::backend {

/// What a step's fault means to the user: an index out of range, or its assertion's message.
Error fault_of(const Plan& plan, std::size_t step);
Error fault_of(const Step& step);

/// What the steps that hold other steps leave on the host for whoever runs them. Their fault codes are
/// negative.
class HostState {
 public:
  /// The dimensions of the stages in the latest run.
  ir::Dims measured;

  /// The fault code for a step of an inner plan.
  std::int32_t code_for(const std::shared_ptr<const Plan>& plan, std::size_t step);
  /// Makes `error` the fault of the run, unless it has one. Waits for the stream.
  void report(const Error& error, std::int32_t* fault, Stream& stream);
  /// What a negative code stands for.
  Error fault(std::int32_t code) const;

 private:
  using InnerStep = std::pair<std::shared_ptr<const Plan>, std::size_t>;

  std::vector<InnerStep> steps_;
  std::map<InnerStep, std::int32_t> codes_;
  std::optional<Error> reported_;
};

}  // namespace netrun::backend
