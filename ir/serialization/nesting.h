#pragma once

#include <cstddef>
#include <span>

namespace netrun::ir {

/// The CBOR parser recurses, so damaged data could overflow the stack unless this is called first. It throws
/// an `Error` for deep nesting, and for an item that states no length, which the writer never makes.
void check_nesting(std::span<const std::byte> cbor);

}  // namespace netrun::ir
