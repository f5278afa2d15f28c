#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "backend/device.h"

namespace netrun::backend {

/// Packed constants on one device. Each is packed once, and equal bytes are stored once.
class ConstantPool {
 public:
  using SourceKey = std::tuple<const std::byte*, Type, std::vector<std::int64_t>>;
  using Key = std::pair<std::string, std::vector<SourceKey>>;
  /// Packings with equal keys give equal bytes.
  static Key key_of(const Packing& packing);

  /// Packs on all cores what the pool lacks, and puts it in one allocation, in the order given.
  void load(Device& device, Stream& stream, std::span<const Tactic* const> tactics);

  /// For a tactic that has been loaded.
  std::vector<Buffer> buffers(const Tactic& tactic) const;
  /// What loaded tactics take together.
  std::size_t bytes(std::span<const Tactic* const> tactics) const;

 private:
  void store(Device& device, Stream& stream, std::span<const Tensor> packed,
             std::span<const std::string> digests);

  struct Stored {
    Buffer buffer;
    std::size_t bytes = 0;
  };
  struct Entry {
    /// Held so that no other tensor can take their addresses.
    std::vector<Tensor> sources;
    Stored stored;
  };

  std::map<Key, Entry> entries_;
  /// Each plan folds its own constants, so plans can share only by content.
  std::map<std::string, Stored> by_digest_;
};

}  // namespace netrun::backend
