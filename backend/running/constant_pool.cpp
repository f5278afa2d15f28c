#include "backend/running/constant_pool.h"

#include <set>

#include "backend/cache.h"
#include "backend/running/memory.h"
#include "ir/parallel.h"

namespace netrun::backend {

ConstantPool::Key ConstantPool::key_of(const Packing& packing) {
  Key key{packing.recipe, {}};
  for (const Tensor& source : packing.sources)
    key.second.emplace_back(source.data(), source.type(), source.shape());
  return key;
}

void ConstantPool::load(Device& device, Stream& stream, std::span<const Tactic* const> tactics) {
  std::vector<const Packing*> missing;
  std::set<Key> seen;
  for (const Tactic* tactic : tactics) {
    for (const Packing& packing : tactic->constants) {
      Key key = key_of(packing);
      if (!entries_.contains(key) && seen.insert(std::move(key)).second) missing.push_back(&packing);
    }
  }

  std::vector<Tensor> packed(missing.size());
  std::vector<std::string> digests(missing.size());
  ir::parallel_for(std::ssize(missing), [&](std::int64_t i) {
    packed[i] = missing[i]->pack();
    digests[i] = digest(bytes_of(packed[i]));
  });
  store(device, stream, packed, digests);
  for (std::size_t i = 0; i < missing.size(); ++i) {
    entries_.emplace(key_of(*missing[i]), Entry{missing[i]->sources, by_digest_.at(digests[i])});
  }
}

void ConstantPool::store(Device& device, Stream& stream, std::span<const Tensor> packed,
                         std::span<const std::string> digests) {
  std::map<std::string, std::size_t> offsets;
  std::size_t total = 0;
  for (std::size_t i = 0; i < packed.size(); ++i) {
    if (!by_digest_.contains(digests[i]) && offsets.emplace(digests[i], total).second) {
      total += align_block(packed[i].bytes());
    }
  }
  if (offsets.empty()) return;

  const Buffer allocation = allocate_zeroed(device, stream, total);
  for (std::size_t i = 0; i < packed.size(); ++i) {
    if (by_digest_.contains(digests[i])) continue;
    const Buffer buffer(allocation, allocation.get() + offsets.at(digests[i]));
    if (packed[i].bytes() > 0) stream.upload(buffer.get(), bytes_of(packed[i]));
    by_digest_.emplace(digests[i], Stored{buffer, packed[i].bytes()});
  }
  // Other streams will read them.
  stream.synchronize();
}

std::vector<Buffer> ConstantPool::buffers(const Tactic& tactic) const {
  std::vector<Buffer> buffers;
  for (const Packing& packing : tactic.constants)
    buffers.push_back(entries_.at(key_of(packing)).stored.buffer);
  return buffers;
}

std::size_t ConstantPool::bytes(std::span<const Tactic* const> tactics) const {
  std::set<const std::byte*> counted;
  std::size_t total = 0;
  for (const Tactic* tactic : tactics) {
    for (const Packing& packing : tactic->constants) {
      const Stored& stored = entries_.at(key_of(packing)).stored;
      if (stored.bytes > 0 && counted.insert(stored.buffer.get()).second) total += align_block(stored.bytes);
    }
  }
  return total;
}

}  // namespace netrun::backend
