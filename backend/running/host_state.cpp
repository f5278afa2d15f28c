#include "backend/running/host_state.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <limits>

#include "backend/operands.h"

namespace netrun::backend {
namespace {

constexpr std::int32_t reported_code = std::numeric_limits<std::int32_t>::min();

}  // namespace

Error fault_of(const Plan& plan, std::size_t step) { return fault_of(plan.origin().steps.at(step)); }

Error fault_of(const Step& step) {
  const ir::Node* node = unfused_node(step);
  const auto* primitive = node != nullptr ? node->as<ir::Primitive>() : nullptr;
  if (primitive != nullptr && primitive->kind == ir::Primitive::Kind::assertion)
    return Error(diagnose(step, primitive->message));
  Diagnostic error = diagnose(step, "an index is out of range");
  if (const std::vector<int> lines = lines_of(step); lines.size() > 1) {
    error.notes.push_back(
        fmt::format("in step '{}', which joins lines {}", step.name, fmt::join(lines, ", ")));
  }
  return Error(error);
}

std::int32_t HostState::code_for(const std::shared_ptr<const Plan>& plan, std::size_t step) {
  // A general plan stands for all that are fitted from it, so that they are not kept.
  const InnerStep key{plan->general ? plan->general : plan, step};
  const auto [entry, is_new] = codes_.emplace(key, -static_cast<std::int32_t>(steps_.size()) - 1);
  if (is_new) steps_.push_back(key);
  return entry->second;
}

void HostState::report(const Error& error, std::int32_t* fault, Stream& stream) {
  if (fetch<std::int32_t>(stream, fault) != 0) return;
  reported_ = error;
  stream.upload(fault, std::as_bytes(std::span(&reported_code, 1)));
}

Error HostState::fault(std::int32_t code) const {
  if (code == reported_code && reported_) return *reported_;
  const auto& [plan, step] = steps_.at(-(code + 1));
  return fault_of(*plan, step);
}

}  // namespace netrun::backend
