#include "backend/cpu/clamped_tail.h"

#include "ir/parallel.h"

namespace netrun::backend::cpu {
namespace {

/// It takes a copy, which the stores cannot alias.
[[gnu::target_clones("arch=x86-64-v3", "default")]] void clamp_piece(const ClampedRows own,
                                                                     std::int64_t begin, std::int64_t end) {
  for (std::int64_t first = begin * own.channels; first < end * own.channels; first += own.channels) {
    float* row = own.values + first;
    if (own.residual != nullptr) {
#pragma omp simd
      for (std::int64_t channel = 0; channel < own.channels; ++channel)
        row[channel] += own.residual[first + channel];
    }
#pragma omp simd
    for (std::int64_t channel = 0; channel < own.channels; ++channel) {
      const float sum = row[channel] + own.bias[channel];
      // NaN fails both tests, and so passes through.
      const float raised = own.low > sum ? own.low : sum;
      row[channel] = own.high < raised ? own.high : raised;
    }
  }
}

}  // namespace

std::optional<ClampedTail> match_clamped_tail(const ir::Graph& region) {
  if (region.nodes.back().as<ir::Formula>() == nullptr) return std::nullopt;
  ir::Graph bare = region;
  ir::Expr& body = std::get<ir::Formula>(bare.nodes.back().operation).body;
  ClampedTail tail;
  const auto take_limit = [&](ir::Op op, float& limit) {
    if (body->op != op || body->arguments[1]->op != ir::Op::literal || std::isnan(body->arguments[1]->number))
      return;
    limit = static_cast<float>(body->arguments[1]->number);
    body = ir::Expr(body->arguments[0]);
  };
  take_limit(ir::Op::minimum, tail.high);
  take_limit(ir::Op::maximum, tail.low);
  const std::optional<Tail> sum = match_tail(bare);
  if (!sum || sum->activation != Tail::Activation::none) return std::nullopt;
  tail.sum = *sum;
  tail.sum.call = nullptr;
  return tail;
}

void clamp_rows(const ClampedRows& rows) {
  constexpr std::int64_t piece_elements = 1 << 15;
  ir::parallel_for(rows.rows, piece_elements / rows.channels + 1,
                   [&](std::int64_t begin, std::int64_t end) { clamp_piece(rows, begin, end); });
}

}  // namespace netrun::backend::cpu
