// [1x1 expansion] -> depthwise convolution -> [1x1 projection, or the sum over each image], each with its
// tail.
//
// A thread block makes a pass for each chunk of channels in each of its tiles. The tensor cores expand the
// tile's patch into shared memory; each thread filters a strip of two channels, in f32; and the tensor cores
// add the chunk's share of the projection to sums that stay in registers until the tile's last pass.
#pragma once

#include "kernels/dependency.cuh"
#include "kernels/hopper/mma.cuh"
#include "kernels/hopper/tma.cuh"

namespace hopper {

/// `Last` finishes the projection or the sums over images. If the axes are ranged, `sized` has their extents
/// and pads, and the number of parts unless that is a cluster's size.
template <class Element, DepthwiseGeometry kGeometry, class Expand, class Filter, class Last>
class Depthwise {
 public:
  __device__ Depthwise(const TensorMap& input, const DepthwiseWeights& weights,
                       const DepthwiseGeometry& sized, const Expand& expand, const Filter& filter,
                       const Last& last, char* memory)
      : input_(input),
        weights_(weights),
        sized_(sized),
        expand_(expand),
        filter_(filter),
        last_(last),
        memory_(memory) {}

  __device__ void run() {
    allow_next_step();
    prepare();
    load_columns(0);
    wait_for_previous_step();
    if (threadIdx.x == 0) load_input(0, 0, 0);

    u32 pass = 0;
#pragma unroll 1
    for (u32 nth = 0; nth < own_tiles(); ++nth) {
      const int2 corner = locate(nth);
      if (kExpands && nth > 0) clear_padding(corner);
      TileSums projected[kProject.row_tiles][kProject.column_tiles] = {};
#pragma unroll 1
      for (u32 chunk = 0; chunk < own_chunks(); ++chunk, ++pass) {
        const u32 stage = kStreams ? pass % 2 : chunk;
        weights_arrived(stage).wait(kStreams ? pass / 2 % 2 : 0);
        if constexpr (kExpands) {
          input_arrived(0).wait(nth % 2);
          expand(corner, chunk, stage);
        }
        __syncthreads();
        if (threadIdx.x == 0) load_ahead(nth, chunk, pass);
        if constexpr (kExpands) {
          if (chunk + 1 == own_chunks() && nth + 1 < own_tiles()) find_places(locate(nth + 1));
        } else {
          input_arrived(pass % 2).wait(pass / 2 % 2);
        }
        if (threadIdx.x < kGeometry.workers())
          filter(corner, chunk, stage, kExpands ? 0 : pass % 2, nth == 0);
        if constexpr (kGeometry.range > 1) load_columns(chunk + 1 < own_chunks() ? chunk + 1 : 0);
        if constexpr (kExpands || kProjects) __syncthreads();
        if constexpr (kProjects) project(projected, stage);
      }
      if constexpr (kSplits) {
        send_shares(projected);
        finish_shares(corner);
      } else if constexpr (kProjects) {
        finish_projection(projected, corner);
      }
    }
    if constexpr (kGeometry.pools) finish_totals();
  }

 private:
  using Pair = Vector<f32, 2>;

  static constexpr DepthwiseAxis kY = kGeometry.y;
  static constexpr DepthwiseAxis kX = kGeometry.x;
  static constexpr WarpGrid kExpand = kGeometry.expand;
  static constexpr WarpGrid kProject = kGeometry.project;
  static constexpr bool kRanged = kY.is_ranged;
  static constexpr bool kExpands = kGeometry.inputs > 0;
  static constexpr bool kProjects = kGeometry.outputs > 0;
  static constexpr bool kStreams = kGeometry.stages < kGeometry.range;
  static constexpr bool kGathers = kGeometry.pools && kGeometry.cluster() > 1;
  /// Then each block has one tile.
  static constexpr bool kSplits = kProjects && kGeometry.cluster() > 1;
  static constexpr int kThreads = kGeometry.warps() * kWarpThreads;
  static constexpr int kChunk = kGeometry.chunk;
  static constexpr int kPairs = kChunk / 2;
  static constexpr int kWidePitch = kGeometry.wide_pitch();
  static constexpr int kRanges = kGeometry.ranges();
  static constexpr int kOutputTiles = pieces(kGeometry.outputs, kTileSide);
  static constexpr int kRangeRuns = kGeometry.range * kChunk / kTileRun;

  /// With their extents and pads.
  __device__ DepthwiseAxis down() const { return kRanged ? sized_.y : DepthwiseAxis(kY); }
  __device__ DepthwiseAxis across() const { return kRanged ? sized_.x : DepthwiseAxis(kX); }
  __device__ u32 tiles_across() const {
    return static_cast<u32>(across().conv.output + kX.tile() - 1) / kX.tile();
  }
  __device__ u32 tiles_down() const {
    return static_cast<u32>(down().conv.output + kY.tile() - 1) / kY.tile();
  }
  __device__ u32 parts() const { return kRanged && !kGeometry.pools ? sized_.parts : kGeometry.parts; }

  // This block's work. The blocks of a cluster are neighbours, and so otherwise are those of the same input.
  __device__ u32 part() const { return blockIdx.x / (kGathers ? 1 : kGeometry.ranges()) % parts(); }
  __device__ static u32 range() { return blockIdx.x / (kGathers ? kGeometry.parts : 1) % kGeometry.ranges(); }
  __device__ static u32 first_chunk() { return range() * kGeometry.range; }
  __device__ u32 image() const { return blockIdx.x / kGeometry.ranges() / parts(); }
  __device__ static u32 own_chunks() {
    return kGeometry.chunks() % kGeometry.range == 0
               ? kGeometry.range
               : min(kGeometry.range, kGeometry.chunks() - first_chunk());
  }
  /// Where a cluster has more blocks than the image has tiles, the others take one below the image.
  __device__ u32 own_tiles() const {
    const u32 tiles = tiles_down() * tiles_across();
    return max((tiles + parts() - 1 - (!kRanged && tiles % parts() == 0 ? 0 : part())) / parts(), 1U);
  }
  /// The first output of its `nth` tile.
  __device__ int2 locate(u32 nth) const {
    const u32 tile = part() + nth * parts();
    const u32 row = tile / tiles_across();
    return {static_cast<int>(tile % tiles_across() * kX.tile()),
            static_cast<int>((kRanged ? row : row % tiles_down()) * kY.tile())};
  }
  /// The row of the output at a pixel of a tile, or `kNoRow`.
  __device__ u32 output_row(int2 corner, u32 pixel) const {
    const u32 y = pixel / kX.tile();
    const u32 x = pixel % kX.tile();
    return y < kY.tile() && is_output(corner, y, x)
               ? (image() * down().conv.output + corner.y + y) * across().conv.output + corner.x + x
               : kNoRow;
  }
  __device__ bool is_output(int2 corner, u32 y, u32 x) const {
    return ((!kRanged && down().conv.output % kY.tile() == 0) || corner.y + y < down().conv.output) &&
           ((!kRanged && across().conv.output % kX.tile() == 0) || corner.x + x < across().conv.output);
  }

  template <class T>
  __device__ T* buffer(int offset) const {
    return reinterpret_cast<T*>(memory_ + offset);
  }
  __device__ Barrier input_arrived(u32 which) const { return {shared_address(memory_) + 8 * which}; }
  __device__ Barrier sums_arrived() const { return input_arrived(2); }
  __device__ Barrier weights_arrived(u32 stage) const { return input_arrived(3 + stage); }
  __device__ char* expand_weights(u32 stage) const {
    return memory_ + kCopyAlignment + stage * kGeometry.stage_bytes();
  }
  __device__ char* tap_weights(u32 stage) const { return expand_weights(stage) + kGeometry.expand_bytes(); }
  __device__ char* project_weights(u32 stage) const { return tap_weights(stage) + kGeometry.tap_bytes(); }
  /// What the blocks of a cluster have sent, by sender.
  __device__ TileRun* gathered() const { return buffer<TileRun>(kGeometry.gathered_offset()); }
  __device__ u32* places() const { return buffer<u32>(kGeometry.places_offset()); }
  __device__ Element* wide(u32 which) const {
    return buffer<Element>(kGeometry.wide_offset() + which * kGeometry.wide_bytes());
  }

  __device__ Pair load_tap(u32 stage, u32 pair, int tap) const {
    return load_run<2>(reinterpret_cast<const f32*>(tap_weights(stage)) +
                       (pair * (kGeometry.taps() + 2) + tap) * 2);
  }

  __device__ void prepare() const {
    if (threadIdx.x == 0) {
      for (int barrier = 0; barrier < 3 + kGeometry.stages; ++barrier) input_arrived(barrier).init(1);
      publish_barriers();
      prefetch(input_);
      for (u32 stage = 0; stage < min(kGeometry.stages, own_chunks()); ++stage) load_weights(stage, stage);
      if (kGathers && part() == 0)
        sums_arrived().arrive_and_expect((kGeometry.parts - 1) * kRangeRuns * sizeof(TileRun));
      if (kSplits)
        sums_arrived().arrive_and_expect((kGeometry.shares() + kRanges - 1 - range()) / kRanges * kRanges *
                                         kTileBytes);
    }
    if constexpr (kExpands) {
      find_places(locate(0));
      clear_padding(locate(0));
    }
    __syncthreads();
    if constexpr (kGeometry.cluster() > 1) cluster_arrive();
  }

  __device__ void load_weights(u32 chunk, u32 stage) const {
    const Barrier arrived = weights_arrived(stage);
    const auto load = [&](const char* to, const char* all, u32 bytes) {
      if (bytes > 0) load_bytes(shared_address(to), all + (first_chunk() + chunk) * bytes, bytes, arrived);
    };
    arrived.arrive_and_expect(kGeometry.stage_bytes());
    load(expand_weights(stage), weights_.expand, kGeometry.expand_bytes());
    load(tap_weights(stage), weights_.taps, kGeometry.tap_bytes());
    load(project_weights(stage), weights_.project, kGeometry.project_bytes());
  }

  /// The copy engine fills in the padding, and the channels past the last, with zeros.
  __device__ void load_input(u32 nth, u32 chunk, u32 pass) const {
    const auto [x, y] = input_position(locate(nth), {0, 0});
    const Barrier arrived = input_arrived(kExpands ? 0 : pass % 2);
    if constexpr (kExpands) {
      arrived.arrive_and_expect(kGeometry.expanded_pixels() * kGeometry.input_pitch() * sizeof(Element));
      load_box(shared_address(memory_) + kGeometry.input_offset(), input_, 0, x + kX.first_expanded(),
               y + kY.first_expanded(), image(), arrived);
    } else {
      arrived.arrive_and_expect(kY.patch() * kX.patch() * kChunk * sizeof(Element));
      load_box(shared_address(wide(pass % 2)), input_, (first_chunk() + chunk) * kChunk, x, y, image(),
               arrived);
    }
  }

  /// Starts the next pass's loads, once this pass's expansion and all of the last pass are over.
  __device__ void load_ahead(u32 nth, u32 chunk, u32 pass) const {
    const bool ends_tile = chunk + 1 == own_chunks();
    if (ends_tile && nth + 1 == own_tiles()) return;
    const u32 next = ends_tile ? 0 : chunk + 1;
    if (!kExpands || ends_tile) load_input(nth + ends_tile, next, pass + 1);
    if (kStreams && pass + 1 >= min(2, own_chunks())) load_weights(next, (pass + 1) % 2);
  }

  /// Within the patch.
  __device__ static uint2 expanded_position(u32 pixel) {
    return {pixel % kX.expanded() + kX.first_expanded(), pixel / kX.expanded() + kY.first_expanded()};
  }
  /// Within the image; padding before it wraps around.
  __device__ uint2 input_position(int2 corner, uint2 in_patch) const {
    return {corner.x * kX.conv.stride - across().conv.pre_pad + in_patch.x,
            corner.y * kY.conv.stride - down().conv.pre_pad + in_patch.y};
  }
  __device__ bool is_input(int2 corner, uint2 in_patch) const {
    const uint2 at = input_position(corner, in_patch);
    return at.y < down().input && at.x < across().input;
  }

  /// Lists where each row of the expansion goes. Padding and overhang go to a spare pixel, which takes no
  /// branch.
  __device__ void find_places(int2 corner) const {
#pragma unroll 1
    for (u32 pixel = threadIdx.x; pixel < kGeometry.expanded_rows(); pixel += kThreads) {
      const uint2 at = expanded_position(pixel);
      const bool is_real = pixel < kGeometry.expanded_pixels() && is_input(corner, at);
      places()[pixel] = (is_real ? at.y * kX.patch() + at.x : kY.patch() * kX.patch()) * kWidePitch;
    }
  }

  /// Padding is zero in the expanded tensor, whatever the tail would make of a zero.
  __device__ void clear_padding(int2 corner) const {
    if (is_input(corner, {0, 0}) && is_input(corner, {kX.patch() - 1, kY.patch() - 1})) return;
#pragma unroll 1
    for (u32 pixel = threadIdx.x; pixel < kY.patch() * kX.patch(); pixel += kThreads) {
      if (is_input(corner, {pixel % kX.patch(), pixel / kX.patch()})) continue;
#pragma unroll
      for (int run = 0; run < kChunk; run += kRunColumns)
        store_run(wide(0) + pixel * kWidePitch + run, Vector<Element, kRunColumns>{});
    }
  }

  __device__ u32 expand_run(u32 chunk, int column) const {
    const u32 tile = warp_ % kExpand.column_warps * kExpand.column_tiles + column;
    return (first_chunk() + chunk) * (kChunk / kTileRun) + tile * kTileRuns + tile_run();
  }
  __device__ static u32 filter_run(u32 chunk) {
    return (first_chunk() + chunk) * kPairs + threadIdx.x % kPairs;
  }

  __device__ void load_columns(u32 chunk) {
#pragma unroll
    for (int column = 0; column < kExpand.column_tiles; ++column) {
      expand_columns_[column] = load_column(expand_, expand_run(chunk, column));
    }
    filter_column_ = load_column(filter_, filter_run(chunk));
  }

  __device__ void expand(int2 corner, u32 chunk, u32 stage) const {
    constexpr int kSteps = pieces(kGeometry.inputs, kTileSide);
    constexpr int kPitch = kGeometry.input_pitch();
    if (warp_ >= kExpand.warps()) return;
    const u32 first_tile = warp_ % kExpand.column_warps * kExpand.column_tiles;
    TileRun biases[kExpand.column_tiles];
#pragma unroll
    for (int column = 0; column < kExpand.column_tiles; ++column) {
      const u32 pair = (first_tile + column) * kTileSide / 2 + 2 * tile_run();
      const Pair low = load_tap(stage, pair, kGeometry.taps() + 1);
      const Pair high = load_tap(stage, pair + 1, kGeometry.taps() + 1);
      biases[column] = {low[0], low[1], high[0], high[1]};
    }
#pragma unroll 1
    for (u32 first = warp_ / kExpand.column_warps * kExpand.warp_rows(); first < kGeometry.expanded_pixels();
         first += kExpand.rows()) {
      u32 own_places[2 * kExpand.row_tiles];
#pragma unroll
      for (int half = 0; half < 2 * kExpand.row_tiles; ++half)
        own_places[half] = places()[first + 8 * half + tile_row(0)];
      TileSums sums[kExpand.row_tiles][kExpand.column_tiles];
#pragma unroll
      for (int tile = 0; tile < kExpand.row_tiles * kExpand.column_tiles; ++tile) {
        const int column = tile % kExpand.column_tiles;
        sums[tile / kExpand.column_tiles][column] = {biases[column], biases[column]};
      }
      multiply_shared<kSteps>(sums, buffer<Element>(kGeometry.input_offset()) + first * kPitch, kPitch,
                              expand_weights(stage) + first_tile * kSteps * kTileBytes, kSteps, 1);
#pragma unroll
      for (int half = 0; half < 2 * kExpand.row_tiles; ++half) {
        keep_expanded(corner, chunk, first + 8 * half + tile_row(0), own_places[half], sums[half / 2],
                      half % 2);
      }
    }
  }

  __device__ void keep_expanded(int2 corner, u32 chunk, u32 pixel, u32 place,
                                const TileSums (&sums)[kExpand.column_tiles], int half) const {
    const uint2 at = input_position(corner, expanded_position(pixel));
    const u32 row = (image() * down().input + min(at.y, down().input - 1)) * across().input +
                    min(at.x, across().input - 1);
    const u32 first_column =
        warp_ % kExpand.column_warps * kExpand.column_tiles * kTileSide + tile_run() * kTileRun;
    Element* to = wide(0) + first_column + place;
#pragma unroll
    for (int column = 0; column < kExpand.column_tiles; ++column) {
      const u32 run = expand_run(chunk, column);
      const TileRun values =
          compute_run(expand_, row, run, sums[column].halves[half], expand_columns_[column],
                      load_element(expand_, row, kNoRow, run), false);
      store_run(to + column * kTileSide, cast_lanes<Element, kTileRun>(values));
    }
  }

  /// Reads each pixel of the strip's patch once, a row ahead, and finishes a row of outputs as soon as it
  /// can.
  __device__ void filter(int2 corner, u32 chunk, u32 stage, u32 which, bool is_first_tile) const {
    constexpr int kHeight = kY.reach(kY.strip);
    constexpr int kWidth = kX.reach(kX.strip);
    const u32 pair = threadIdx.x % kPairs;
    const u32 top = threadIdx.x / kPairs / kX.strips * kY.strip;
    const u32 left = threadIdx.x / kPairs % kX.strips * kX.strip;
    const Element* from =
        wide(which) + (top * kY.conv.stride * kX.patch() + left * kX.conv.stride) * kWidePitch + 2 * pair;
    Pair taps[kGeometry.taps()];
#pragma unroll
    for (int tap = 0; tap < kGeometry.taps(); ++tap) taps[tap] = load_tap(stage, pair, tap);
    const Pair bias = load_tap(stage, pair, kGeometry.taps());

    Vector<Element, 2> pixels[kHeight][kWidth];
    Pair sums[kY.strip][kX.strip];
#pragma unroll
    for (int i = 0; i < kY.strip * kX.strip; ++i) sums[i / kX.strip][i % kX.strip] = bias;
    Pair total = {};
#pragma unroll
    for (int row = -1; row < kHeight; ++row) {
#pragma unroll
      for (int x = 0; x < kWidth && row + 1 < kHeight; ++x) {
        pixels[row + 1][x] = load_run<2>(from + ((row + 1) * kX.patch() + x) * kWidePitch);
      }
#pragma unroll
      for (int tap = kY.conv.window - 1; tap >= 0; --tap) {
        const int start = row - tap * kY.conv.dilation;
        const int y = start / kY.conv.stride;
        if (start < 0 || start % kY.conv.stride != 0 || y >= kY.strip) continue;
        add_row(sums[y], pixels[row], taps + tap * kX.conv.window);
        if (tap == kY.conv.window - 1) keep_filtered(corner, chunk, top + y, left, sums[y], total);
      }
    }
    if constexpr (kGeometry.pools) {
      Pair& kept = buffer<Pair>(kGeometry.totals_offset())[chunk * kGeometry.workers() + threadIdx.x];
      kept = is_first_tile ? total : Pair{kept[0] + total[0], kept[1] + total[1]};
    }
  }

  __device__ static void add_row(Pair (&sums)[kX.strip], const Vector<Element, 2>* pixels, const Pair* taps) {
#pragma unroll
    for (int tap = 0; tap < kX.conv.window; ++tap) {
#pragma unroll
      for (int x = 0; x < kX.strip; ++x) {
        const Pair pixel = widen(pixels[x * kX.conv.stride + tap * kX.conv.dilation]);
        sums[x] = {fmaf(pixel[0], taps[tap][0], sums[x][0]), fmaf(pixel[1], taps[tap][1], sums[x][1])};
      }
    }
  }

  __device__ static Pair widen(Vector<Element, 2> pair) {
    if constexpr (is_same<Element, bf16>) {
      const u32 word = bit_cast<u32>(pair);
      return {__uint_as_float(word << 16), __uint_as_float(word & 0xFFFF0000)};
    } else {
      return {f32(pair[0]), f32(pair[1])};
    }
  }

  __device__ void keep_filtered(int2 corner, u32 chunk, u32 y, u32 left, const Pair (&sums)[kX.strip],
                                Pair& total) const {
    constexpr bool kOverhangs = kGeometry.channels % kChunk != 0;
    const u32 run = filter_run(chunk);
#pragma unroll
    for (int i = 0; i < kX.strip; ++i) {
      const u32 x = left + i;
      const bool is_real = is_output(corner, y, x);
      const u32 row = (image() * down().conv.output + corner.y + y) * across().conv.output + corner.x + x;
      const u32 safe_row = is_real ? row : 0;
      const Pair values = compute_run(filter_, safe_row, run, sums[i], filter_column_,
                                      load_element(filter_, safe_row, kNoRow, run), kProjects && kOverhangs);
      if constexpr (kProjects) {
        Element* to =
            buffer<Element>(kGeometry.filtered_offset()) + (y * kX.tile() + x) * kGeometry.filtered_pitch();
        store_run(to + threadIdx.x % kPairs * 2, cast_lanes<Element, 2>(values));
      }
      if constexpr (kGeometry.stores) {
#pragma unroll
        for (int lane = 0; lane < 2; lane += Filter::kLanes) {
          const u32 at = (2 * run + lane) / Filter::kLanes;
          if (is_real && (!kOverhangs || at < filter_.runs))
            filter_.store(row, at, cast_lanes<f32, Filter::kLanes>(values, lane));
        }
      }
      if (is_real) total = {total[0] + values[0], total[1] + values[1]};
    }
  }

  __device__ void project(TileSums (&sums)[kProject.row_tiles][kProject.column_tiles], u32 stage) const {
    constexpr int kPitch = kGeometry.filtered_pitch();
    if (warp_ >= kProject.warps()) return;
    const u32 first = warp_ / kProject.column_warps * kProject.warp_rows();
    multiply_shared<kChunk / kTileSide>(
        sums, buffer<Element>(kGeometry.filtered_offset()) + first * kPitch, kPitch,
        project_weights(stage) + warp_ % kProject.column_warps * kProject.column_tiles * kTileBytes, 1,
        kOutputTiles);
  }

  __device__ void finish_projection(const TileSums (&sums)[kProject.row_tiles][kProject.column_tiles],
                                    int2 corner) const {
    if (warp_ >= kProject.warps()) return;
    const u32 first = warp_ / kProject.column_warps * kProject.warp_rows();
    finish_tiles(
        last_, sums, warp_ % kProject.column_warps * kProject.column_tiles * kTileRuns,
        [&](int tile, int half) { return output_row(corner, first + tile * kTileSide + tile_row(half)); });
  }

  __device__ void send_shares(const TileSums (&sums)[kProject.row_tiles][kProject.column_tiles]) const {
    cluster_wait();
    if (warp_ >= kProject.warps()) return;
    const u32 slots =
        shared_address(gathered() + range() * kGeometry.own_shares() * kWarpThreads + lane_index());
#pragma unroll
    for (int i = 0; i < 2 * kProject.row_tiles * kProject.column_tiles; ++i) {
      const int half = i / kProject.column_tiles;
      const int column = i % kProject.column_tiles;
      const u32 share = (warp_ / kProject.column_warps * 2 * kProject.row_tiles + half) * kOutputTiles +
                        warp_ % kProject.column_warps * kProject.column_tiles + column;
      if (share >= kGeometry.shares()) continue;
      send(in_block(slots + share / kRanges * kTileBytes, share % kRanges),
           sums[half / 2][column].halves[half % 2].lanes,
           {in_block(sums_arrived().address, share % kRanges)});
    }
  }

  /// Adds up the ranges' sums for this block's shares, in a fixed order.
  __device__ void finish_shares(int2 corner) const {
#pragma unroll
    for (int round = 0; round < pieces(kGeometry.own_shares(), kGeometry.warps()); ++round) {
      const u32 slot = round * kGeometry.warps() + warp_;
      const u32 share = slot * kRanges + range();
      if (share >= kGeometry.shares()) return;
      const u32 row = output_row(corner, share / kOutputTiles * 8 + tile_row(0));
      const u32 run = share % kOutputTiles * kTileRuns + tile_run();
      const auto per_column = load_column(last_, run);
      const auto per_element = load_element(last_, row == kNoRow ? 0 : row, kNoRow, run);
      sums_arrived().wait(0);
      const TileRun total = add_runs({}, gathered() + slot * kWarpThreads + lane_index(), kRanges,
                                     kGeometry.own_shares() * kWarpThreads);
      if (row != kNoRow) finish(last_, row, run, total, per_column, per_element);
    }
  }

  /// An image's parts are a cluster, whose first block adds up their totals in a fixed order.
  __device__ void finish_totals() const {
    constexpr int kChunkRuns = kChunk / kTileRun;
    const TileRun* totals = buffer<TileRun>(kGeometry.totals_offset());

    const auto total_of = [&](u32 run) {
      return add_runs({}, totals + run / kChunkRuns * kGeometry.strips() * kChunkRuns + run % kChunkRuns,
                      kGeometry.strips(), kChunkRuns);
    };
    __syncthreads();
    if constexpr (kGathers) cluster_wait();
    for (u32 run = threadIdx.x; run < kRangeRuns; run += kThreads) {
      TileRun total = total_of(run);
      if (part() > 0) {
        send(in_block(shared_address(gathered() + part() * kRangeRuns + run), 0), total.lanes,
             {in_block(sums_arrived().address, 0)});
        continue;
      }
      if constexpr (kGathers) {
        sums_arrived().wait(0);
        total = add_runs(total, gathered() + kRangeRuns + run, kGeometry.parts - 1, kRangeRuns);
      }
      const u32 at = first_chunk() * kChunkRuns + run;
      finish(last_, image(), at, total, load_column(last_, at), load_element(last_, image(), kNoRow, at));
    }
  }

  const TensorMap& input_;
  const DepthwiseWeights& weights_;
  const DepthwiseGeometry& sized_;
  const Expand& expand_;
  const Filter& filter_;
  const Last& last_;
  char* memory_;
  const u32 warp_ = warp_index();
  /// For the coming pass.
  typename Expand::PerColumn expand_columns_[kExpand.column_tiles];
  typename Filter::PerColumn filter_column_;
};

template <class Element, DepthwiseGeometry kGeometry, class Expand, class Filter, class Last>
__device__ void depthwise(const TensorMap& input, const DepthwiseWeights& weights,
                          const DepthwiseGeometry& sized, const Expand& expand, const Filter& filter,
                          const Last& last) {
  extern __shared__ __align__(kCopyAlignment) char shared_memory[];
  Depthwise<Element, kGeometry, Expand, Filter, Last>(input, weights, sized, expand, filter, last,
                                                      shared_memory)
      .run();
}

}  // namespace hopper
