#include "frontend/weights.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace netrun::frontend {
namespace {

constexpr std::size_t max_listed = 4;

bool is_within(const std::string& path, const std::string& scope) {
  return scope.empty() ||
         (path.starts_with(scope) && (path.size() == scope.size() || path[scope.size()] == '.'));
}

/// The scope that holds `path`, with its dot.
std::string prefix_of(const std::string& path) { return path.substr(0, path.rfind('.') + 1); }

std::string list_some(std::vector<std::string> names, std::size_t limit) {
  if (names.size() > limit) {
    names.resize(limit);
    names.emplace_back("...");
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

WeightSet::WeightSet(std::string source, io::Checkpoint checkpoint)
    : source_(std::move(source)), tensors_(std::move(checkpoint.tensors)), is_flat_(checkpoint.is_flat) {}

WeightSet::WeightSet(std::optional<std::uint64_t> seed) : random_(true), seed_(seed) {}

bool WeightSet::has(const std::string& path) const {
  if (random_) return path.substr(prefix_of(path).size()) == "bias";
  if (path.empty() || tensors_.contains(path)) return true;
  const auto next = tensors_.lower_bound(path + '.');
  return next != tensors_.end() && is_within(next->first, path);
}

TensorValue WeightSet::read(Recorder& recorder, const std::string& path,
                            const std::optional<ir::Shape>& shape) {
  auto found = read_.find(path);
  if (found == read_.end()) {
    const Tensor tensor = random_ ? make_up(path, shape) : look_up(path, shape);
    found = read_
                .emplace(path, recorder.add_constant(
                                   tensor, path, is_float(tensor.type()) ? Origin::weight : Origin::tensor))
                .first;
    std::get<ir::Constant>(recorder.graph().nodes.back().operation).weight = prefix_ + path;
  }
  const TensorValue& weight = found->second;
  if (!shape) return weight;
  const auto problem = [&] {
    return failure(message::weight_shape, path, ir::to_string(weight.shape), ir::to_string(*shape));
  };
  if (shape->size() != weight.shape.size()) throw problem();
  for (std::size_t axis = 0; axis < shape->size(); ++axis)
    recorder.require_equal(weight.shape[axis], (*shape)[axis], problem);
  return weight;
}

std::optional<Failure> WeightSet::unread() const {
  std::size_t count = 0;
  std::vector<std::string> scopes;
  for (const auto& [path, tensor] : tensors_) {
    const auto covers = [&](const std::string& scope) { return is_within(path, scope); };
    // A flat file holds even PyTorch's counters as floats.
    if (!is_float(tensor.type()) || path.ends_with(".num_batches_tracked") || read_.contains(path) ||
        std::any_of(ignored_.begin(), ignored_.end(), covers))
      continue;
    ++count;
    // Name the widest scope of which nothing was read.
    std::size_t dot = path.find('.');
    const auto is_used = [&](const std::string& prefix) {
      const auto next = read_.lower_bound(prefix);
      return next != read_.end() && next->first.starts_with(prefix);
    };
    while (dot != std::string::npos && is_used(path.substr(0, dot + 1))) dot = path.find('.', dot + 1);
    if (scopes.empty() || scopes.back() != path.substr(0, dot)) scopes.push_back(path.substr(0, dot));
  }
  if (count == 0) return std::nullopt;
  Failure warning = failure(message::unread_weights, count, source_, list_some(scopes, max_listed));
  warning.hint = fmt::format("if no layer is missing, add @ignore(\"{}\")", scopes[0]);
  return warning;
}

Tensor WeightSet::make_up(const std::string& path, const std::optional<ir::Shape>& shape) const {
  if (!shape) fail(message::random_shape, path);
  check_storable(Type::f32, *shape);
  std::vector<std::int64_t> extents;
  for (const ir::Extent& extent : *shape) {
    extents.push_back(as_integer(extent, "each extent of a random weight"));
    if (extents.back() < 0) fail(message::negative_extent, extents.back());
  }
  return seed_ ? random_weight(path, extents, *seed_) : Tensor(Type::f32, extents);
}

Tensor WeightSet::look_up(const std::string& path, const std::optional<ir::Shape>& shape) const {
  if (!tensors_.contains(path)) fail_missing(path);
  const Tensor& tensor = tensors_.at(path);
  const bool takes_shape = is_flat_ && shape && ir::volume(*shape) == tensor.size();
  return takes_shape ? tensor.reshaped(ir::values(*shape)) : tensor;
}

void WeightSet::fail_missing(const std::string& path) const {
  // Find the first part of the name that is wrong, and what the file has in its place.
  std::size_t dot = path.find('.');
  while (dot != std::string::npos && has(path.substr(0, dot))) dot = path.find('.', dot + 1);
  const std::string wrong = path.substr(0, dot);
  const std::string prefix = has(wrong) ? wrong + (wrong.empty() ? "" : ".") : prefix_of(wrong);

  std::vector<std::string> siblings;
  std::string hint;
  for (const auto& [name, tensor] : tensors_) {
    if (hint.empty() && name.ends_with('.' + path)) hint = fmt::format("did you mean '{}'?", name);
    if (!name.starts_with(prefix)) continue;
    const std::string part = name.substr(prefix.size(), name.find('.', prefix.size()) - prefix.size());
    if (siblings.empty() || siblings.back() != part) siblings.push_back(part);
  }
  if (hint.empty() && !has(wrong)) hint = suggest(wrong.substr(prefix.size()), siblings);
  if (hint.empty() && !siblings.empty()) {
    hint = fmt::format("{} has {}",
                       prefix.empty() ? "it" : fmt::format("'{}'", prefix.substr(0, prefix.size() - 1)),
                       list_some(siblings, 3 * max_listed));
  }
  fail(failure(message::missing_weight, source_, path), hint, fmt::format("weight {} {}", source_, wrong));
}

Scope child_scope(const Scope& scope, const std::string& name) {
  return {scope.weights, scope.path.empty() ? name : scope.path + '.' + name};
}

}  // namespace netrun::frontend
