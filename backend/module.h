#pragma once

#include <dlfcn.h>
#include <fmt/format.h>
#include <netrun/error.h>

namespace netrun::backend {

/// A function of one of our libraries that is loaded on first use. `what` names that in an `Error`.
template <class Function>
Function* load_entry_point(const char* library, const char* name, std::string_view what) {
  void* module = dlopen(library, RTLD_NOW);
  void* symbol = module == nullptr ? nullptr : dlsym(module, name);
  if (symbol == nullptr) throw Error(fmt::format("cannot load {}: {}", what, dlerror()));
  return reinterpret_cast<Function*>(symbol);
}

}  // namespace netrun::backend
