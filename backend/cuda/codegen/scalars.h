#pragma once

#include <span>
#include <string>

#include "ir/expr.h"

// The CUDA spelling of single values and operations.

namespace netrun::backend::cuda {

/// The device type that stores `type`, from `kernels/types.cuh`.
std::string storage_name(Type type);
/// The device type in which arithmetic on `type` is done.
std::string compute_name(Type type);

std::string integer_text(std::int64_t value);
std::string literal_text(double number, Type type);

/// A cast, a conversion, or a unary or binary operation, on values of `type`.
std::string conversion_text(const ir::ExprNode& node, const std::string& argument);
std::string operation_text(ir::Op op, Type type, std::span<const std::string> arguments);

/// Roughly how many instructions the operation takes.
double instruction_count(ir::Op op, Type type);

/// The value that a reduction starts from.
ir::Expr identity_of(ir::Op reduction, Type type);

}  // namespace netrun::backend::cuda
