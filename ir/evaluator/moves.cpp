#include <algorithm>
#include <cstring>

#include "ir/elements.h"
#include "ir/evaluator/rows.h"

namespace netrun::ir::evaluator {
namespace {

/// Calls `function(first lane, its offset, lanes)` for each run, leaving `extra` out.
template <class Function>
void for_each_run(const Offsets& offsets, Function function) {
  const Pattern& pattern = *offsets.pattern;
  const std::int64_t* start = pattern.starts.data();
  for (int lane = 0; lane < offsets.count; lane += pattern.length) {
    function(lane, offsets.base + *start++, std::min(pattern.length, offsets.count - lane));
  }
}

/// Calls `function(lane, offset)`.
template <class Function>
void for_each_lane(const Offsets& offsets, Function function) {
  const std::int64_t stride = offsets.pattern->stride;
  for_each_run(offsets, [&](int first, std::int64_t start, int length) {
    for (int i = 0; i < length; ++i) function(first + i, start + (i * stride) + offsets.extra[first + i]);
  });
}

bool inside(std::int64_t offset, std::int64_t limit) { return offset >= 0 && offset < limit; }

template <class Word>
void copy_run(const Word* from, std::int64_t from_stride, Word* to, std::int64_t to_stride, int length) {
  // Below this length, the call costs more than its vector code saves.
  constexpr int long_run = 16;
  if (length >= long_run) return copy_elements(sizeof(Word), from, from_stride, to, to_stride, length);
  for (int i = 0; i < length; ++i) to[i * to_stride] = from[i * from_stride];
}

template <class Word>
const Word* load(const Word* source, std::int64_t limit, const Offsets& offsets, Word* row) {
  const auto element = [&](std::int64_t offset) { return inside(offset, limit) ? source[offset] : Word{}; };
  if (offsets.extra != nullptr) {
    for_each_lane(offsets, [&](int lane, std::int64_t offset) { row[lane] = element(offset); });
    return row;
  }
  const std::int64_t stride = offsets.pattern->stride;
  const Word* result = row;
  for_each_run(offsets, [&](int first, std::int64_t start, int length) {
    if (!inside(start, limit) || !inside(start + ((length - 1) * stride), limit)) {
      for (int i = 0; i < length; ++i) row[first + i] = element(start + (i * stride));
    } else if (length == offsets.count && stride == 1) {
      result = source + start;
    } else {
      copy_run(source + start, stride, row + first, 1, length);
    }
  });
  return result;
}

template <class Word>
void store(const Word* row, const Offsets& offsets, Word* target) {
  if (offsets.extra != nullptr) {
    for_each_lane(offsets, [&](int lane, std::int64_t offset) { target[offset] = row[lane]; });
    return;
  }
  for_each_run(offsets, [&](int first, std::int64_t start, int length) {
    copy_run(row + first, 1, target + start, offsets.pattern->stride, length);
  });
}

/// Compilers make vector code of bytes, but not of `bool`s.
const std::uint8_t* as_bytes(const bool* flags) { return reinterpret_cast<const std::uint8_t*>(flags); }

}  // namespace

void list_offsets(const Offsets& offsets, std::int64_t* row) {
  const std::int64_t stride = offsets.pattern->stride;
  for_each_run(offsets, [&](int first, std::int64_t start, int length) {
    for (int i = 0; i < length; ++i) row[first + i] = start + (i * stride);
  });
}

const void* load_row(std::size_t size, const void* source, std::int64_t limit, const Offsets& offsets,
                     void* row) {
  const void* result = nullptr;
  with_word(size, [&]<class Word>(Word) {
    result = load(static_cast<const Word*>(source), limit, offsets, static_cast<Word*>(row));
  });
  return result;
}

void store_row(std::size_t size, const void* row, const Offsets& offsets, void* target) {
  with_word(size, [&]<class Word>(Word) {
    store(static_cast<const Word*>(row), offsets, static_cast<Word*>(target));
  });
}

void blend_rows(std::size_t size, const bool* condition, const void* if_true, const void* if_false, void* row,
                int count) {
  with_word(size, [=]<class Word>(Word) {
    const std::uint8_t* flags = as_bytes(condition);
    const auto* a = static_cast<const Word*>(if_true);
    const auto* b = static_cast<const Word*>(if_false);
    auto* result = static_cast<Word*>(row);
    const int lanes = count;
#pragma omp simd
    for (int i = 0; i < lanes; ++i) result[i] = b[i] ^ ((a[i] ^ b[i]) & -static_cast<Word>(flags[i]));
  });
}

bool mask_lanes(const bool* active, const bool* condition, bool wanted, bool* mask, int count) {
  const std::uint8_t* flags = as_bytes(condition);
  auto* result = reinterpret_cast<std::uint8_t*>(mask);
  const std::uint8_t flip = wanted ? 0 : 1;
#pragma omp simd
  for (int i = 0; i < count; ++i) result[i] = flags[i] ^ flip;
  if (active != nullptr) {
#pragma omp simd
    for (int i = 0; i < count; ++i) result[i] &= as_bytes(active)[i];
  }
  return std::memchr(mask, 1, count) != nullptr;
}

}  // namespace netrun::ir::evaluator
