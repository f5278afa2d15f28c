#include "io/checkpoint.h"

#include <fmt/format.h>
#include <netrun/error.h>

#include <algorithm>

#include "io/file.h"
#include "io/hub.h"
#include "io/npz.h"
#include "io/safetensors.h"
#include "io/wts.h"

namespace netrun::io {
namespace {

namespace fs = std::filesystem;

/// The shards are the index's neighbours, and each is fetched as it is.
Tensors read_shards(const std::string& index, const fs::path& folder) {
  const std::string place = index.substr(0, index.rfind('/') + 1);
  std::map<std::string, Tensors> shards;
  Tensors tensors;
  for (const auto& [name, file] : read_shard_index(locate(index, folder))) {
    if (!shards.contains(file)) shards[file] = read_safetensors(locate(place + file, folder));
    if (!shards[file].contains(name))
      throw Error(fmt::format("'{}' puts {:?} in '{}', which does not hold it", index, name, file));
    tensors[name] = shards[file][name];
  }
  return tensors;
}

bool is_collection(const std::string& reference, const fs::path& folder) {
  std::error_code ignored;
  return is_repository(reference) || fs::is_directory(folder / reference, ignored);
}

bool can_locate(const std::string& reference, const fs::path& folder) {
  try {
    locate(reference, folder);
    return true;
  } catch (const Error&) {
    return false;
  }
}

Tensors read_collection(const std::string& reference, const fs::path& folder) {
  const std::string whole = (fs::path(reference) / "model.safetensors").string();
  const std::string index = whole + ".index.json";
  if (!is_at_hand(whole, folder) && is_at_hand(index, folder)) return read_shards(index, folder);
  fs::path file;
  try {
    file = locate(whole, folder);
  } catch (const Error&) {
    if (!can_locate(index, folder)) throw;
    return read_shards(index, folder);
  }
  return read_safetensors(file);
}

}  // namespace

Checkpoint read_checkpoint(const std::string& reference, const fs::path& folder) {
  if (is_collection(reference, folder)) return {read_collection(reference, folder)};
  const std::string extension = lowercase_extension(reference);
  if (extension == ".json") return {read_shards(reference, folder)};
  const fs::path file = locate(reference, folder);
  if (extension == ".wts") return {read_wts(file), true};
  return {extension == ".npz" ? read_npz(file) : read_safetensors(file)};
}

}  // namespace netrun::io
