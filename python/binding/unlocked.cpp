#include "python/binding/unlocked.h"

#include <utility>

namespace netrun::python {
namespace {

thread_local std::vector<std::string> pending_warnings;

/// If it is, the exception of the signal's handler stays set for this thread.
bool is_interrupted() {
  const nb::gil_scoped_acquire lock;
  return PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
}

}  // namespace

void unlocked(const std::function<void()>& work) {
  pending_warnings.clear();
  try {
    const nb::gil_scoped_release release;
    work();
  } catch (...) {
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    throw;
  }
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  for (const std::string& text : std::exchange(pending_warnings, {}))
    nb::module_::import_("netrun._errors").attr("warn")(nb::bytes(text.data(), text.size()));
}

void warn(const Diagnostic& warning) { pending_warnings.push_back(to_string(warning)); }

void report_to_python(BuildOptions& options) {
  options.on_warning = warn;
  options.on_progress = [](std::string_view, std::size_t, std::size_t) { return !is_interrupted(); };
}

}  // namespace netrun::python
