#include "api/runtime/port_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <set>

#include "api/runtime/ports.h"
#include "backend/dimensions.h"
#include "io/decode.h"
#include "io/npy.h"
#include "io/safetensors.h"
#include "ir/control.h"
#include "ir/pack.h"

namespace netrun::api {
namespace {

namespace fs = std::filesystem;

Tensor load_image(const ir::Value& input, const fs::path& path) {
  const std::size_t rank = input.shape.size();
  if (input.type != Type::u8 || (rank != 3 && rank != 4)) {
    throw Error(
        fmt::format("an image fills an input of u8[height, width, 3] or u8[1, 3, height, width], not {}{}",
                    to_string(input.type), to_string(input.shape)));
  }
  Tensor pixels = load_tensor(path);
  if (rank == 3) return pixels;
  return ir::unpack(pixels.reshaped({pixels.size()}), ir::Layout{.order = {0, 2, 3, 1}},
                    {1, 3, pixels.shape()[0], pixels.shape()[1]});
}

Tensor load_raw(const ir::Port& port, Type type, const std::vector<std::int64_t>& shape,
                const fs::path& path) {
  if (port.formats.size() > 1) {
    throw Error(fmt::format("'{}' could be in any of the input's formats; allow only one, or use .npy",
                            path.string()));
  }
  const Format format = port.formats.front();
  const ir::Layout layout = ir::layout_of(format, type, ir::to_shape(shape)).value();
  const std::int64_t elements = ir::storage_size(layout, ir::to_shape(shape)).value();
  const io::MappedFile file = io::map_file(path);
  if (file.size != elements * size_of(type)) {
    throw Error(fmt::format("'{}' has {} bytes, but {}{} in the {} format takes {}", path.string(), file.size,
                            to_string(type), shape, to_string(format), elements * size_of(type)));
  }
  return ir::unpack(io::tensor_at(file, 0, type, {elements}), layout, shape);
}

fs::path identity_of(const fs::path& path) { return fs::absolute(path).lexically_normal(); }

}  // namespace

FileKind kind_of(const fs::path& path) {
  const std::string extension = io::lowercase_extension(path);
  if (extension == ".npy") return FileKind::npy;
  if (extension == ".safetensors") return FileKind::safetensors;
  if (extension == ".jpg" || extension == ".jpeg" || extension == ".png") return FileKind::image;
  // trtexec's users give raw buffers all of these.
  return extension == ".bin" || extension == ".dat" || extension == ".raw" ? FileKind::raw
                                                                           : FileKind::unknown;
}

Tensors load_inputs(const ir::Graph& graph, const Files& files, const Dims& given) {
  check_input_names(graph, names_in(files));
  Tensors inputs;
  for (const ir::Port& port : graph.inputs) {
    if (!files.contains(port.name)) continue;
    const fs::path& path = files.at(port.name);
    if (kind_of(path) == FileKind::raw && !port.contents) continue;
    const ir::Value& value = graph.values[port.value];
    const Tensor tensor = at_port(port, [&] {
      if (kind_of(path) == FileKind::raw) return load_raw(port, value.type, ir::values(value.shape), path);
      return kind_of(path) == FileKind::image ? load_image(value, path) : load_tensor(path, port.name);
    });
    inputs[port.name] = convert_input(graph, port, tensor);
  }
  // A raw buffer has no shape of its own, so the other inputs speak first.
  const Dims dims = backend::resolve_dims(graph, inputs, given);
  for (const ir::Port& port : graph.inputs) {
    if (inputs.contains(port.name) || !files.contains(port.name)) continue;
    const ir::Value& value = graph.values[port.value];
    const std::vector<std::int64_t> shape = backend::shape_at(graph, value.shape, dims);
    inputs[port.name] = at_port(port, [&] { return load_raw(port, value.type, shape, files.at(port.name)); });
  }
  return inputs;
}

void check_output_files(const ir::Graph& graph, const Files& files) {
  std::set<fs::path> taken;
  for (const auto& [name, path] : files) {
    find_output(graph, name);
    const FileKind kind = kind_of(path);
    if (kind == FileKind::image || kind == FileKind::unknown) {
      throw Error(fmt::format("cannot write '{}': its name ends in none of .npy, .safetensors and .bin",
                              path.string()));
    }
    if (!taken.insert(identity_of(path)).second && kind != FileKind::safetensors) {
      throw Error(
          fmt::format("cannot write two outputs to '{}'; only .safetensors holds several", path.string()));
    }
    io::check_writable(path);
  }
}

void save_outputs(backend::Execution& execution, const Files& files) {
  const ir::Graph& graph = execution.plan().graph;
  check_output_files(graph, files);
  std::map<fs::path, Tensors> collections;
  for (const auto& [name, path] : files) {
    const std::size_t port = find_output(graph, name);
    if (kind_of(path) == FileKind::safetensors) {
      collections[identity_of(path)][name] = execution.output(port);
    } else if (kind_of(path) == FileKind::npy) {
      io::write_npy(path, execution.output(port));
    } else {
      const Tensor buffer = execution.raw_output(port);
      io::write_file(path, std::array{std::span<const std::byte>(buffer.data(), buffer.bytes())});
    }
  }
  for (const auto& [path, tensors] : collections) io::write_safetensors(path, tensors);
}

void check_expected(const ir::Graph& graph, const Dims& dims, const std::string& name, const Tensor& tensor) {
  const ir::Port& port = graph.outputs[find_output(graph, name)];
  // `verify` compares a shape that depends on data.
  if (ir::is_measured(graph, graph.values[port.value].shape)) return;
  const std::vector<std::int64_t> shape = backend::shape_at(graph, graph.values[port.value].shape, dims);
  if (tensor.shape() == shape) return;
  throw Error(
      ir::diagnose(port.location, fmt::format("output '{}' has the shape {}, but its expected value has {}",
                                              name, shape, tensor.shape())));
}

}  // namespace netrun::api
