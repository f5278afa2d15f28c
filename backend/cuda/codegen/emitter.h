#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/cuda/codegen/scalars.h"
#include "backend/cuda/codegen/sizes.h"
#include "backend/cuda/codegen/work.h"
#include "ir/graph.h"

namespace netrun::backend::cuda {

/// A tensor in global memory, as generated code sees it.
struct Operand {
  /// An expression for its address, a `storage_name(value.type)*` that is aligned to 16 bytes.
  std::string pointer;
  ir::Value value;
};

/// Writes CUDA statements for scalar expressions: the bodies of stand-alone kernels, and the prologues and
/// epilogues of the tuned ones. It computes a run of neighbouring elements at once, as one thread's work.
/// What is equal across the run is computed once, and what is contiguous and aligned moves as one vector.
///
/// The only branches are the loops of reductions. Both sides of a select are computed, which is safe since
/// a load is predicated on its own subscripts, and a failed check counts only if its value is chosen.
///
/// The statements need `kernels/elements.cuh` and, if they check an index, a `Fault fault` in scope. They
/// name their variables `t0`, `t1` and so on, so each emitter's statements need a block of their own.
class Emitter {
 public:
  /// `lane` is an index that numbers the run; `operands` pair up with the operands of reads. Extents that
  /// follow dimensions are added to `sizes`; without it they throw `ir::NotConstant`.
  Emitter(std::vector<Operand> operands, ir::Symbol lane, SizeTable* sizes = nullptr);
  ~Emitter();
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;

  /// `symbol` has the value of the integer variable or member `name`, which is within its range.
  void bind(const ir::Symbol& symbol, std::string name);
  /// The node `expr` need not be computed: `run` holds it, a `Vector<T, lanes>` of any element type.
  void provide(const ir::Expr& expr, std::string run);

  /// Computes `expr`, and returns the name of a `Vector` of its compute type with a value for each lane.
  std::string compute(const ir::Expr& expr);
  /// Loads a read, and returns the name of a `Vector` of the operand's storage type. Nothing waits for the
  /// memory until that is used, so a kernel can load early and `provide` the result later.
  std::string load(const ir::Expr& read);
  /// Rounds `run` to the type of `to` and stores the lanes in which none of `margins` is negative.
  void store(const Operand& to, std::span<const ir::Extent> subscripts, const std::string& run,
             std::span<const ir::Extent> margins = {});
  /// An expression for `extent`, which does not use the lane; 32-bit where its bounds allow.
  std::string integer(const ir::Extent& extent);

  /// The statements so far.
  std::string code() const;
  const ThreadWork& work() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace netrun::backend::cuda
