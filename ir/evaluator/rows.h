#pragma once

#include <cstdint>

#include "ir/evaluator/loop.h"

// The loops over the lanes of one row, which is where the evaluator spends its time.

namespace netrun::ir::evaluator {

/// `result` may be `a`. A unary operation ignores `b`.
using RowFunction = void (*)(const void* a, const void* b, void* result, int count);

/// An elementwise operation on arguments of `type`, which is not a narrow float.
RowFunction row_function(Op op, Type type);

/// The offset of each lane: `base`, plus its place in `pattern`, plus its entry in `extra` if there is one.
struct Offsets {
  const Pattern* pattern = nullptr;
  std::int64_t base = 0;
  const std::int64_t* extra = nullptr;
  int count = 0;
};

void list_offsets(const Offsets& offsets, std::int64_t* row);

/// Returns `row`, or a place in `source` if the elements lie there side by side. Lanes whose offsets are
/// outside [0, `limit`) touch no memory and give 0: they are lanes that a select has ruled out.
const void* load_row(std::size_t size, const void* source, std::int64_t limit, const Offsets& offsets,
                     void* row);

void store_row(std::size_t size, const void* row, const Offsets& offsets, void* target);

void blend_rows(std::size_t size, const bool* condition, const void* if_true, const void* if_false, void* row,
                int count);

/// Marks the lanes of `active` (all, if it is null) whose condition is `wanted`, and says if there are any.
bool mask_lanes(const bool* active, const bool* condition, bool wanted, bool* mask, int count);

}  // namespace netrun::ir::evaluator
