#include "python/binding/unlocked.h"

#include <cxxabi.h>
#include <unistd.h>

#include <utility>

namespace netrun::python {
namespace {

thread_local std::vector<std::string> pending_warnings;

/// While it exits, Python before 3.14 unwinds a daemon thread that asks for the GIL, which aborts the process
/// in a destructor. Later versions let the thread hang, and so does this.
template <class Take>
auto or_hang_at_exit(const Take& take_gil) {
  try {
    return take_gil();
  } catch (const abi::__forced_unwind&) {
    while (true) ::pause();
  }
}

class Released {
 public:
  Released() = default;
  ~Released() {
    or_hang_at_exit([&] { PyEval_RestoreThread(thread_); });
  }
  Released(const Released&) = delete;
  Released& operator=(const Released&) = delete;

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

/// If it is, the exception of the signal's handler stays set for this thread.
bool is_interrupted() {
  const PyGILState_STATE before = or_hang_at_exit(PyGILState_Ensure);
  const bool has_exception = PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
  PyGILState_Release(before);
  return has_exception;
}

}  // namespace

void unlocked(const std::function<void()>& work) {
  pending_warnings.clear();
  try {
    const Released released;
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
