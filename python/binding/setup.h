#pragma once

#include "python/binding/array.h"

namespace netrun::python {

using Arrays = std::map<std::string, Array>;

/// All of a call that follows from its inputs' shapes and library. A later call that is alike need only
/// bring its addresses.
class Setup {
 public:
  struct Output {
    const TensorInfo* port = nullptr;
    nb::object name;
    /// An output with `@alias` has none.
    std::optional<ArrayMaker> maker;
  };

  Setup(Context& context, std::optional<int> gpu, const Library& library, const Arrays& inputs, Dims given);

  /// Whether it serves this call too.
  bool fits(const Library& library, const Arrays& inputs, const Dims& given) const;

  const Ports& ports() const { return *ports_; }
  /// A port whose format no strides can describe, or null.
  const TensorInfo* padded_port() const { return padded_port_; }
  /// Without those that stay in the context.
  const std::vector<Output>& outputs() const { return outputs_; }

  /// For `Context::prepare`, once their addresses are set.
  TensorViews input_views;
  TensorViews output_views;

 private:
  const Library* library_;
  Dims given_;
  std::shared_ptr<const Ports> ports_;
  const TensorInfo* padded_port_ = nullptr;
  std::vector<Output> outputs_;
};

/// Equal for calls that one `Setup` fits.
std::size_t hash_of(const Library& library, const Arrays& inputs, const Dims& given);

}  // namespace netrun::python
