#pragma once

#include <nanobind/nanobind.h>
#include <netrun/options.h>

#include <functional>

// Calling into netrun without Python's lock.

namespace netrun::python {

namespace nb = nanobind;

/// Runs `work` without the GIL, and then issues the warnings that it met. Any call that may plan must go
/// through here, since a planning thread holds the engine's lock while it asks for the GIL.
void unlocked(const std::function<void()>& work);

/// Keeps a warning until the calling thread's `unlocked` ends.
void warn(const Diagnostic& warning);

/// Makes the engine's warnings Python's, and lets Ctrl-C stop its builds.
void report_to_python(BuildOptions& options);

}  // namespace netrun::python
