#include "io/checkpoint.h"

#include <fmt/format.h>
#include <netrun/error.h>

#include "io/file.h"
#include "io/npz.h"
#include "io/safetensors.h"
#include "io/wts.h"

namespace netrun::io {
namespace {

namespace fs = std::filesystem;

/// The shards are the index's neighbours, and each is fetched as it is.
Tensors read_shards(const std::string& index, const Locator& locator) {
  const std::string place = index.substr(0, index.rfind('/') + 1);
  std::map<std::string, Tensors> shards;
  Tensors tensors;
  for (const auto& [name, file] : read_shard_index(locator.locate(index))) {
    if (!shards.contains(file)) shards[file] = read_safetensors(locator.locate(place + file));
    if (!shards[file].contains(name))
      throw Error(fmt::format("'{}' puts {:?} in '{}', which does not hold it", index, name, file));
    tensors[name] = shards[file][name];
  }
  return tensors;
}

bool can_locate(const std::string& reference, const Locator& locator) {
  try {
    locator.locate(reference);
    return true;
  } catch (const Error&) {
    return false;
  }
}

Tensors read_collection(const std::string& reference, const Locator& locator) {
  const std::string whole = (fs::path(reference) / default_weights).string();
  const std::string index = whole + ".index.json";
  if (!locator.is_at_hand(whole) && locator.is_at_hand(index)) return read_shards(index, locator);
  fs::path file;
  try {
    file = locator.locate(whole);
  } catch (const Error&) {
    if (!can_locate(index, locator)) throw;
    return read_shards(index, locator);
  }
  return read_safetensors(file);
}

}  // namespace

bool has_checkpoint_extension(const fs::path& path) {
  const std::string extension = lowercase_extension(path);
  return extension == ".safetensors" || extension == ".json" || extension == ".npz" || extension == ".wts";
}

Checkpoint read_checkpoint(const std::string& reference, const Locator& locator) {
  if (locator.is_collection(reference)) return {read_collection(reference, locator)};
  const std::string extension = lowercase_extension(reference);
  if (extension == ".json") return {read_shards(reference, locator)};
  const fs::path file = locator.locate(reference);
  if (extension == ".wts") return {read_wts(file), true};
  return {extension == ".npz" ? read_npz(file) : read_safetensors(file)};
}

}  // namespace netrun::io
