#include "ir/pack.h"

#include <fmt/format.h>
#include <netrun/error.h>

#include "ir/evaluator.h"

namespace netrun::ir {
namespace {

void copy_between_layouts(const Tensor& source, const Layout& from, const Tensor& target, const Layout& to,
                          const Shape& shape) {
  const std::vector<Symbol> indices = make_indices(shape);
  const std::vector<Extent> subscripts(indices.begin(), indices.end());
  const Formula copy{.indices = indices, .body = read(0, source.type(), subscripts)};
  const void* input = source.data();
  CompiledFormula(copy, {{.type = source.type(), .shape = shape, .layout = from}},
                  {.type = source.type(), .shape = shape, .layout = to})
      .run({&input, 1}, target.data());
}

}  // namespace

Tensor pack(const Tensor& tensor, const Layout& layout) {
  const Shape shape = to_shape(tensor.shape());
  if (same_storage(layout, {}, shape)) return tensor.reshaped({tensor.size()});
  Tensor buffer(tensor.type(), {storage_size(layout, shape).value()});
  copy_between_layouts(tensor, {}, buffer, layout, shape);
  return buffer;
}

Tensor unpack(const Tensor& buffer, const Layout& layout, const std::vector<std::int64_t>& shape) {
  const Shape extents = to_shape(shape);
  const std::int64_t size = storage_size(layout, extents).value();
  if (buffer.size() != size) {
    throw Error(fmt::format("a buffer of {} elements is not {} in the format {}, which has {}", buffer.size(),
                            to_string(extents), describe(layout, buffer.type(), extents), size));
  }
  if (same_storage(layout, {}, extents)) return buffer.reshaped(shape);
  Tensor tensor(buffer.type(), shape);
  copy_between_layouts(buffer, layout, tensor, {}, extents);
  return tensor;
}

}  // namespace netrun::ir
