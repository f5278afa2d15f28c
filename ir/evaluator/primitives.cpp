#include "ir/primitives.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "ir/elements.h"
#include "ir/evaluator.h"
#include "ir/parallel.h"

namespace netrun::ir {
namespace {

using Operands = std::span<const Tensor>;

/// How many items of `size` elements make a job that is worth a thread.
std::int64_t grain_for(std::int64_t size) { return 1 + (16384 / (size + 1)); }

void assign(const Tensor& to, const Tensor& from) {
  if (to.data() != from.data() && to.size() > 0)
    cast_elements(from.type(), from.data(), to.type(), to.data(), to.size());
}

/// `tensor` itself if arithmetic is done in its type, otherwise room for its elements in that type.
Tensor working_room(const Tensor& tensor) {
  const Type type = compute_type(tensor.type());
  return type == tensor.type() ? tensor : Tensor(type, tensor.shape());
}

template <class T>
bool is_nan(T x) {
  return std::is_floating_point_v<T> && std::isnan(static_cast<double>(x));
}

template <class T>
T join(Op op, T a, T b) {
  if (op == Op::add) return a + b;
  if (op == Op::multiply) return a * b;
  return is_nan(b) || (op == Op::maximum ? b > a : b < a) ? b : a;
}

template <class T>
T identity_of(Op op) {
  using Limits = std::numeric_limits<T>;
  if (op == Op::minimum) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  if (op == Op::maximum) return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  return op == Op::multiply ? 1 : 0;
}

/// Unsigned keys that order as the elements do.
std::vector<std::uint64_t> keys_of(const Tensor& x) {
  constexpr std::uint64_t sign = std::uint64_t{1} << 63;
  std::vector<std::uint64_t> keys(x.size());
  if (is_float(x.type())) {
    const Tensor wide = x.to(Type::f64);
    std::ranges::transform(wide.elements<double>(), keys.begin(), [](double number) {
      if (std::isnan(number)) return ~std::uint64_t{0};
      const auto bits = std::bit_cast<std::uint64_t>(number == 0 ? 0.0 : number);
      return (bits & sign) != 0 ? ~bits : bits | sign;
    });
  } else {
    const Tensor wide = x.to(Type::u64);
    const std::uint64_t offset = is_unsigned(x.type()) ? 0 : sign;
    std::ranges::transform(wide.elements<std::uint64_t>(), keys.begin(),
                           [&](std::uint64_t bits) { return bits ^ offset; });
  }
  return keys;
}

void sort_rows(const Primitive& sort, const Tensor& x, const Tensor& values, const Tensor& positions) {
  if (values.size() == 0) return;
  const std::int64_t length = x.shape().back();
  const std::int64_t kept = values.shape().back();
  const std::size_t size = size_of(x.type());
  const std::vector<std::uint64_t> keys = keys_of(x);
  const std::span<std::int64_t> chosen = positions.elements<std::int64_t>();
  parallel_for(x.size() / length, grain_for(16 * length), [&](std::int64_t begin, std::int64_t end) {
    std::vector<std::pair<std::uint64_t, std::int64_t>> order(length);
    for (std::int64_t row = begin; row < end; ++row) {
      for (std::int64_t i = 0; i < length; ++i) {
        const std::uint64_t key = keys[row * length + i];
        order[i] = {sort.reverse ? ~key : key, i};
      }
      std::nth_element(order.begin(), order.begin() + kept, order.end());
      std::sort(order.begin(), order.begin() + kept);
      for (std::int64_t i = 0; i < kept; ++i) {
        chosen[row * kept + i] = order[i].second;
        std::copy_n(x.data() + (row * length + order[i].second) * size, size,
                    values.data() + (row * kept + i) * size);
      }
    }
  });
}

template <class T>
void scan_lines(const Primitive& scan, const Lines& lines, const T* x, T* y) {
  // A long running sum in f32 would drift further than a device's tree of sums does.
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;
  const Op op = scan.combine.value_or(Op::add);
  parallel_for(lines.outer, grain_for(lines.length * lines.inner), [&](std::int64_t begin, std::int64_t end) {
    std::vector<Total> totals;
    for (std::int64_t outer = begin; outer < end; ++outer) {
      totals.assign(lines.inner, identity_of<Total>(op));
      for (std::int64_t step = 0; step < lines.length; ++step) {
        const std::int64_t along = scan.reverse ? lines.length - 1 - step : step;
        const std::int64_t start = (outer * lines.length + along) * lines.inner;
        for (std::int64_t i = 0; i < lines.inner; ++i) {
          const Total next = join<Total>(op, totals[i], x[start + i]);
          y[start + i] = static_cast<T>(scan.exclusive ? totals[i] : next);
          totals[i] = next;
        }
      }
    }
  });
}

void scan(const Primitive& primitive, const Tensor& x, const Tensor& y) {
  const Tensor result = working_room(y);
  const Tensor wide = x.to(result.type());
  with_number_type(result.type(), [&]<class T>(T) {
    scan_lines(primitive, lines_along(x.shape(), primitive.axis), wide.elements<T>().data(),
               result.elements<T>().data());
  });
  assign(y, result);
}

template <class T, class Join>
void scatter_lines(const Primitive& scatter, const Tensor& data, const Tensor& index, const Tensor& updates,
                   Join join_update) {
  const Lines to = lines_along(data.shape(), scatter.axis);
  const Lines at = lines_along(index.shape(), scatter.axis);
  const std::span<T> targets = data.elements<T>();
  const std::span<T> sources = updates.elements<T>();
  const std::span<std::int64_t> positions = index.elements<std::int64_t>();
  parallel_for(to.outer, grain_for(at.length * to.inner), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin * at.length; row < end * at.length; ++row) {
      const std::int64_t outer = row / at.length;
      const std::int64_t first = (at.outer == 1 ? row % at.length : row) * at.inner;
      for (std::int64_t i = 0; i < to.inner; ++i) {
        std::int64_t position = positions[first + (at.inner == 1 ? 0 : i)];
        if (scatter.reverse && position < 0) position += to.length;
        if (position < 0 || position >= to.length) throw IndexFault("an index is out of range");
        T& target = targets[(outer * to.length + position) * to.inner + i];
        target = join_update(target, sources[row * to.inner + i]);
      }
    }
  });
}

void scatter(const Primitive& primitive, Operands in, const Tensor& y) {
  const Tensor result = primitive.combine ? working_room(y) : y;
  assign(result, in[0]);
  if (primitive.combine) {
    with_number_type(result.type(), [&]<class T>(T) {
      scatter_lines<T>(primitive, result, in[1], in[2].to(result.type()),
                       [op = *primitive.combine](T old, T update) { return join(op, old, update); });
    });
  } else {
    with_word(size_of(y.type()), [&]<class T>(T) {
      scatter_lines<T>(primitive, result, in[1], in[2], [](T /*old*/, T update) { return update; });
    });
  }
  assign(y, result);
}

void compact(std::span<const bool> mask, std::span<std::int64_t> positions, std::int64_t& count) {
  std::ranges::fill(positions, 0);
  count = 0;
  for (std::int64_t i = 0; i < std::ssize(mask) && count < std::ssize(positions); ++i) {
    if (mask[i]) positions[count++] = i;
  }
}

using Box = std::array<float, 4>;

/// The intersection over the union. Each product is rounded by itself, as the GPU's kernel does it.
float overlap(const Box& a, const Box& b) {
  const float width = std::min(a[2], b[2]) - std::max(a[0], b[0]);
  const float height = std::min(a[3], b[3]) - std::max(a[1], b[1]);
  if (!(width > 0 && height > 0)) return 0;
  const auto area = [](float across, float down) {
    return static_cast<float>(static_cast<double>(across) * static_cast<double>(down));
  };
  const float shared = area(width, height);
  return shared / (area(a[2] - a[0], a[3] - a[1]) + area(b[2] - b[0], b[3] - b[1]) - shared);
}

void suppress(Operands in, const Tensor& positions, const Tensor& counts) {
  const std::int64_t length = in[1].shape()[1];
  const std::int64_t limit = positions.shape()[1];
  const float most = in[2].elements<float>()[0];
  parallel_for(counts.size(), [&](std::int64_t group) {
    const Box* boxes = reinterpret_cast<const Box*>(in[0].data()) + group * length;
    const bool* candidates = in[1].elements<bool>().data() + group * length;
    const std::int64_t* classes =
        in.size() > 3 ? in[3].elements<std::int64_t>().data() + group * length : nullptr;
    const std::span<std::int64_t> kept = positions.elements<std::int64_t>().subspan(group * limit, limit);
    std::ranges::fill(kept, 0);
    std::int64_t count = 0;
    for (std::int64_t i = 0; i < length && count < limit; ++i) {
      const auto hides = [&](std::int64_t better) {
        return (classes == nullptr || classes[better] == classes[i]) &&
               overlap(boxes[better], boxes[i]) > most;
      };
      if (candidates[i] && std::ranges::none_of(kept.first(count), hides)) kept[count++] = i;
    }
    counts.elements<std::int64_t>()[group] = count;
  });
}

}  // namespace

void run_primitive(const Primitive& primitive, Operands inputs, Operands outputs) {
  switch (primitive.kind) {
    case Primitive::Kind::sort:
      return sort_rows(primitive, inputs[0], outputs[0], outputs[1]);
    case Primitive::Kind::scan:
      return scan(primitive, inputs[0], outputs[0]);
    case Primitive::Kind::scatter:
      return scatter(primitive, inputs, outputs[0]);
    case Primitive::Kind::compaction:
      return compact(inputs[0].elements<bool>(), outputs[0].elements<std::int64_t>(),
                     outputs[1].elements<std::int64_t>()[0]);
    case Primitive::Kind::nms:
      return suppress(inputs, outputs[0], outputs[1]);
    case Primitive::Kind::assertion:
      if (!inputs[0].elements<bool>()[0]) throw IndexFault(primitive.message);
      return assign(outputs[0], inputs[0]);
    case Primitive::Kind::store:
      return assign(outputs[0], inputs[0]);
  }
}

}  // namespace netrun::ir
