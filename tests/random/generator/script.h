#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string>
#include <vector>

#include "ir/extent.h"
#include "tests/random/generator/dice.h"

namespace netrun::testing::random {

/// A float tensor that has a name in the script. It formats as that name.
struct Term {
  std::string name;
  ir::Shape shape;
  /// It has just been quantized and dequantized.
  bool is_rounded = false;

  int rank() const { return static_cast<int>(shape.size()); }
};

inline std::string format_as(const Term& term) { return term.name; }

/// A script while it is written, a block at a time. Each block takes `x` and leaves another.
///
/// Values stay near 1, and only inputs are compared or sorted for their positions: a rounding error may then
/// grow, but it flips no choice.
class Script {
 public:
  /// Throws for the types, the precision and the size of the tensors, which have up to about `most_elements`.
  Script(Dice first, std::int64_t most_elements);

  Dice dice;
  Term x;
  /// Whether `x` is meant as [batch, channels, space...] rather than as [..., features].
  bool is_image = false;
  /// The name of a boolean [batch, tokens] that is false for padding, if the input has one.
  std::string keep;

  const std::string& type() const { return type_; }
  /// Whether products are written with `quantize` and `dequantize`.
  bool is_quantized() const { return !code_type_.empty(); }
  bool has_eight_bits() const { return is_quantized() || states_ranges_; }
  /// Without them, a script has more views and arithmetic in a row.
  bool has_layers() const { return has_layers_; }
  std::int64_t elements() const { return elements_; }
  bool fits(const ir::Shape& shape) const { return ir::volume(shape).bounds().max <= 2 * elements_; }

  /// `most`, or in some scripts a new dimension that goes up to it.
  ir::Extent extent(std::int64_t most);
  /// For a tensor with this many elements in each channel. Odd as often as round.
  int channels(const ir::Extent& places);

  /// An input of the script's float type, perhaps in a format.
  Term input(const ir::Shape& shape);
  /// The name of an input of integers or booleans.
  std::string exact_input(const std::string& type, const ir::Shape& shape);
  /// A new weight scope.
  std::string scope();
  std::string fresh_name();
  Term let(const std::string& expression, ir::Shape shape);
  void add_line(const std::string& line);
  void output(const Term& term);

  /// An earlier tensor of this shape if there is one, or an input.
  Term like(const ir::Shape& shape);
  /// As ` |> relu`, or nothing.
  std::string activation();
  /// The start of a pipe that multiplies `term` by weights of this shape: `plain` with a scope and `sizes`,
  /// or in a quantized script `on_codes` with a kernel and a bias. Both get `options`.
  std::string product(const Term& term, const std::vector<std::int64_t>& kernel, const std::string& plain,
                      const std::string& sizes, const std::string& on_codes, const std::string& options);

  /// With `x` as the last output.
  std::string finish();

 private:
  void choose_precision();
  std::string format_for(const ir::Shape& shape, int percent);

  std::string type_;
  std::string code_type_;
  std::int64_t elements_ = 0;
  int most_channels_ = 0;
  bool has_layers_ = false;
  bool is_ranged_ = false;
  bool states_ranges_ = false;
  int names_ = 0;
  std::string declarations_;
  std::string statements_;
  std::vector<Term> terms_;
};

/// `shape` with one extent replaced.
ir::Shape with(ir::Shape shape, int axis, const ir::Extent& extent);

}  // namespace netrun::testing::random
