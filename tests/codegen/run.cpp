#include "tests/codegen/run.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

#include "backend/checking/compare.h"
#include "backend/cuda/gpu.h"
#include "ir/evaluator.h"
#include "ir/pack.h"

namespace netrun::backend::cuda::test {
namespace {

/// A NaN in every float type.
constexpr std::byte poison{0xFF};
constexpr std::int32_t fault_code = 7;

/// The bytes of each element of padding in a buffer that holds `value`.
std::vector<std::span<std::byte>> padding_of(const Tensor& buffer, const ir::Value& value) {
  const Tensor ones(Type::u8, values(value.shape));
  std::ranges::fill(ones.elements<std::uint8_t>(), 1);
  const Tensor used = ir::pack(ones, value.layout);
  std::vector<std::span<std::byte>> padding;
  const std::size_t size = size_of(value.type);
  for (std::int64_t i = 0; i < used.size(); ++i) {
    if (used.elements<std::uint8_t>()[i] == 0) padding.emplace_back(buffer.data() + (i * size), size);
  }
  return padding;
}

/// Below this, the numbers of a type are evenly spaced.
double smallest_normal(Type type) {
  if (type == Type::f16) return 0x1p-14;
  return type == Type::f64 ? 0x1p-1022 : 0x1p-126;
}

void check_elements(const Tensor& actual, const Tensor& expected, double error) {
  const std::vector<Tensor> wide{actual.to(Type::f64), expected.to(Type::f64)};
  for (std::int64_t i = 0; i < actual.size(); ++i) {
    const double got = wide[0].elements<double>()[i];
    const double wanted = wide[1].elements<double>()[i];
    const double scale = std::max(std::abs(wanted), smallest_normal(actual.type()));
    const bool close = std::isfinite(wanted) && std::abs(got - wanted) <= error * scale;
    if (got == wanted || close || (std::isnan(got) && std::isnan(wanted))) continue;
    FAIL_CHECK("element ", i, " is ", got, ", not ", wanted, ": off by ", got - wanted);
    return;
  }
}

void check_result(const Case& test, const Tensor& actual) {
  const Tensor expected = ir::evaluate(test.step.region, test.inputs)[0];
  if (test.element_error && is_float(actual.type()))
    return check_elements(actual, expected, *test.element_error);
  const Difference difference = compare(actual, expected);
  const Tolerance tolerance = tolerance_for(coarsest_rounding(test.step.region));
  CHECK_MESSAGE(within(difference, tolerance), describe(difference, tolerance));
}

}  // namespace

Device& gpu() {
  static const std::shared_ptr<Device> device = open_device(0);
  return *device;
}

void check_tactic(const Case& test, const Tactic& tactic, Stream& stream) {
  INFO(test.step.name, " by ", tactic.name);
  const ir::Graph& region = test.step.region;
  std::vector<Buffer> buffers;
  const auto allocate = [&](std::size_t bytes) {
    return buffers.emplace_back(gpu().allocate(std::max<std::size_t>(bytes, 1))).get();
  };
  const auto upload = [&](const Tensor& tensor) {
    std::byte* address = allocate(tensor.bytes());
    stream.upload(address, {tensor.data(), tensor.bytes()});
    return address;
  };

  const ir::Value& output = region.values[region.outputs[0].value];
  const Tensor result(output.type, {storage_size(output.layout, output.shape).value()});
  std::fill_n(result.data(), result.bytes(), poison);
  const Tensor fault(Type::i32, {});
  Bindings bindings{.outputs = {upload(result)},
                    .workspace = allocate(tactic.workspace),
                    .fault = reinterpret_cast<std::int32_t*>(upload(fault)),
                    .fault_code = fault_code};
  for (const ir::Port& port : region.inputs) {
    const ir::Value& value = region.values[port.value];
    const Tensor packed = ir::pack(test.inputs[bindings.inputs.size()], value.layout);
    for (const std::span<std::byte> element : padding_of(packed, value)) std::ranges::fill(element, poison);
    bindings.inputs.push_back(upload(packed));
  }
  for (const Packing& packing : tactic.constants) bindings.constants.push_back(upload(packing.pack()));

  const std::unique_ptr<Recording> recording = stream.record({tactic.bind(bindings, stream)});
  recording->enqueue();
  stream.download({result.data(), result.bytes()}, bindings.outputs[0]);
  stream.download({fault.data(), fault.bytes()}, bindings.fault);

  CHECK(fault.elements<std::int32_t>()[0] == (test.faults ? fault_code : 0));
  if (!test.faults) check_result(test, ir::unpack(result, output.layout, values(output.shape)));
  CHECK(std::ranges::all_of(padding_of(result, output), [](std::span<std::byte> element) {
    return std::ranges::count(element, poison) == std::ssize(element) ||
           std::ranges::count(element, std::byte{0}) == std::ssize(element);
  }));
}

}  // namespace netrun::backend::cuda::test
