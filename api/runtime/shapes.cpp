#include "api/runtime/shapes.h"

#include "api/runtime/describe.h"
#include "api/runtime/ports.h"
#include "api/runtime/views.h"

namespace netrun::api {
namespace {

constexpr std::size_t most_shapes = 1024;

void add_to_key(const ir::Graph& graph, const ir::Port& port, const TensorView& view,
                std::vector<std::int64_t>& key) {
  key.insert(key.end(), {static_cast<std::int64_t>(view.type), std::ssize(view.shape)});
  key.insert(key.end(), view.shape.begin(), view.shape.end());
  const ir::Value& value = graph.values[port.value];
  if (!port.contents || view.type != value.type || view.shape != ir::values(value.shape)) return;
  check_on_host(port, view);
  const Tensor values = tensor_over(view).to(Type::i64);
  std::ranges::copy(values.elements<std::int64_t>(), std::back_inserter(key));
}

}  // namespace

std::shared_ptr<const KnownShape> Shapes::find(const TensorViews& inputs, const Dims& given) {
  const ir::Graph& graph = engine_->graph();
  check_input_names(graph, names_in(inputs));
  Key key{{}, given};
  for (const ir::Port& port : graph.inputs) {
    const auto view = inputs.find(port.name);
    // One that the context keeps need not be given.
    view != inputs.end() ? add_to_key(graph, port, view->second, key.first) : key.first.push_back(-1);
  }
  if (const auto* shape = known_.find(key)) return *shape;

  Tensors tensors;
  for (const auto& [name, view] : inputs) tensors[name] = tensor_over(view);
  auto plan = engine_->plan(backend::resolve_dims(graph, tensors, given));
  if (known_.size() == most_shapes) known_.take_oldest();
  return known_.add(std::move(key), std::make_shared<KnownShape>(plan, describe_ports(*plan)));
}

Tensor tensor_over(const TensorView& view) {
  // A view that only asks about shapes needs no data, but a tensor does.
  static std::byte nothing{};
  std::byte* data = view.data != nullptr ? static_cast<std::byte*>(view.data) : &nothing;
  return {view.type, view.shape, {std::shared_ptr<std::byte>(), data}};
}

TensorViews views_of(const Tensors& tensors) {
  TensorViews views;
  for (const auto& [name, tensor] : tensors) views[name] = {tensor.data(), tensor.type(), tensor.shape()};
  return views;
}

}  // namespace netrun::api
