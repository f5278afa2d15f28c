#include "backend/cpu/clamped_tail.h"

#include "ir/parallel.h"

namespace netrun::backend::cpu {
namespace {

[[gnu::target_clones("arch=x86-64-v3", "default")]] void clamp_piece(const ClampedRows& job,
                                                                     std::int64_t begin, std::int64_t end) {
  const auto [values, bias, residual, rows, channels, low, high] = job;
  for (std::int64_t first = begin * channels; first < end * channels; first += channels) {
    if (residual != nullptr) {
#pragma omp simd
      for (std::int64_t channel = 0; channel < channels; ++channel)
        values[first + channel] += residual[first + channel];
    }
#pragma omp simd
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      float sum = values[first + channel] + bias[channel];
      // NaN fails both tests, and so passes through.
      sum = low > sum ? low : sum;
      values[first + channel] = high < sum ? high : sum;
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
