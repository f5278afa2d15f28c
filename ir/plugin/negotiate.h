#pragma once

#include "ir/plugin/object.h"

namespace netrun::ir {

/// The formats of `@supports`, or else `linear`, that a port may have. One of too low a rank for a format is
/// linear. Those in `preferred` come first.
std::vector<Format> format_choices(std::span<const Format> allowed, const Value& port,
                                   std::span<const Format> preferred);

/// Finds types and formats that the class takes, and leaves them in `ports` and `call.port_formats`. Ports
/// keep their own types where they can, and only floats change theirs. Throws if nothing suits the class.
void negotiate(const PluginObject& object, PluginCall& call, std::span<Value> ports, std::size_t input_count,
               std::span<const Format> preferred, bool on_gpu);

}  // namespace netrun::ir
