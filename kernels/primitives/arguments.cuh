// What the host and the kernels of the primitives agree on. Sizes are arguments, so one compilation serves
// all.
#pragma once

namespace primitives {

/// A block sorts this many items at once, one in each thread.
inline constexpr unsigned kSortThreads = 1024;
/// The most that `select_rows` keeps.
inline constexpr unsigned kMostSelected = kSortThreads / 2;

inline constexpr unsigned kDigitBits = 8;
inline constexpr unsigned kDigits = 1U << kDigitBits;
inline constexpr unsigned kRadixThreads = 512;
inline constexpr unsigned kScanThreads = 512;
/// The items that a thread holds of each tile of a radix sort or a scan.
inline constexpr unsigned kTileItems = 8;
inline constexpr unsigned kPlainThreads = 256;
inline constexpr unsigned kNmsThreads = 1024;
/// The boxes that NMS takes at a time, and the words that have a bit for each.
inline constexpr unsigned kChunk = 256;
inline constexpr unsigned kChunkWords = kChunk / 32;

/// Rows that are cut into `count` segments of `size` elements, with a block for each.
struct Segments {
  unsigned count;
  unsigned size;
};

struct SortArguments {
  const void* x;
  void* values;
  long long* positions;
  unsigned rows;
  unsigned length;
  unsigned kept;
  bool descending;
  /// For `sort_short_rows`: the threads of a row, a power of two.
  unsigned team;
};

/// One pass of a radix sort. The first reads x, and the last writes the results: `from` or `to` is then null.
struct RadixArguments {
  SortArguments sort;
  const void* from;
  void* to;
  /// [rows, segments, digits]
  unsigned* counts;
  Segments segments;
  unsigned shift;
};

/// Over [outer, length, inner].
struct ScanArguments {
  const void* x;
  void* y;
  /// [outer, segments]
  void* totals;
  unsigned outer;
  unsigned length;
  unsigned inner;
  Segments segments;
  bool exclusive;
  bool reverse;
};

struct CompactionArguments {
  const bool* mask;
  long long* positions;
  long long* count;
  const unsigned* totals;
  unsigned length;
  unsigned limit;
  Segments segments;
};

struct Fault {
  int* flag;
  int code;
};

/// Updates [outer, count, inner] go into [outer, length, inner]. The index may have 1 for `outer` or `inner`.
struct ScatterArguments {
  const void* data;
  const long long* index;
  const void* updates;
  void* result;
  unsigned outer;
  unsigned length;
  unsigned count;
  unsigned inner;
  unsigned index_outer;
  unsigned index_inner;
  bool wraps;
  Fault fault;
  /// For the sorted form, each [index_outer, index_inner, count]: the targets, and the updates that go to
  /// them.
  unsigned* targets;
  const long long* order;
};

struct NmsArguments {
  const void* boxes;
  const bool* candidates;
  const float* most_overlap;
  /// May be null.
  const long long* classes;
  long long* positions;
  long long* counts;
  /// For `suppress`: room for the boxes and the classes of [groups, limit] survivors.
  void* kept_boxes;
  long long* kept_classes;
  /// For `sweep`: [groups, length, chunks, words], with a bit for each later box that a box would suppress.
  unsigned* pairs;
  unsigned chunks;
  unsigned length;
  unsigned limit;
};

struct CopyArguments {
  const void* from;
  void* to;
  unsigned long long bytes;
};

struct AssertionArguments {
  const bool* condition;
  bool* copy;
  Fault fault;
};

}  // namespace primitives
