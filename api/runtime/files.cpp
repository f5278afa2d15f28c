#include <fmt/format.h>
#include <netrun/error.h>
#include <netrun/files.h>

#include "api/runtime/port_files.h"
#include "io/file.h"
#include "io/image.h"
#include "io/npy.h"
#include "io/safetensors.h"

namespace netrun {
namespace {

Tensor pick_tensor(const std::filesystem::path& path, const std::string& name) {
  const Tensors tensors = io::read_safetensors(path);
  if (tensors.contains(name)) return tensors.at(name);
  if (tensors.size() == 1) return tensors.begin()->second;
  throw Error(
      fmt::format("'{}' holds {} tensors, and none is named '{}'", path.string(), tensors.size(), name));
}

}  // namespace

bool is_raw_file(const std::filesystem::path& path) { return api::kind_of(path) == api::FileKind::raw; }

Tensor load_tensor(const std::filesystem::path& path, const std::string& name) {
  const api::FileKind kind = api::kind_of(path);
  // The readers' tensors view the file, which the caller may write over.
  if (kind == api::FileKind::npy) return io::read_npy(path).copy();
  if (kind == api::FileKind::safetensors) return pick_tensor(path, name).copy();
  if (kind == api::FileKind::image) return io::read_image(path);
  throw Error(fmt::format(
      "cannot read '{}': its name ends in none of .npy, .safetensors, .jpg, .jpeg and .png", path.string()));
}

void save_tensor(const std::filesystem::path& path, const Tensor& tensor, const std::string& name) {
  const api::FileKind kind = api::kind_of(path);
  if (kind == api::FileKind::npy) {
    io::write_npy(path, tensor);
  } else if (kind == api::FileKind::safetensors) {
    io::write_safetensors(path, {{name, tensor}});
  } else {
    throw Error(
        fmt::format("cannot write '{}': its name ends in neither .npy nor .safetensors", path.string()));
  }
}

void check_writable(const std::filesystem::path& path) { io::check_writable(path); }

}  // namespace netrun
