#include "python/binding/library.h"

#include <unordered_map>

namespace netrun::python {
namespace {

const DLPackExchangeAPI* open_exchange(nb::handle capsule) {
  if (capsule.is_none()) return nullptr;
  const auto* api =
      static_cast<DLPackExchangeAPI*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (api == nullptr) throw nb::python_error();
  const bool is_usable =
      api->header.version.major == DLPACK_MAJOR_VERSION && api->dltensor_from_py_object_no_sync != nullptr;
  return is_usable ? api : nullptr;
}

}  // namespace

const Library& library_of(nb::handle value) {
  // By class, under the GIL. Never destroyed, since that would come after the interpreter's end.
  static auto& known = *new std::unordered_map<PyObject*, Library>;
  const nb::handle kind = value.type();
  if (const auto found = known.find(kind.ptr()); found != known.end()) return found->second;

  const nb::object library = nb::module_::import_("netrun._arrays").attr("find_library")(kind);
  kind.inc_ref();  // Or another class could take its address.
  return known
      .try_emplace(kind.ptr(), library, library.attr("export"), library.attr("stream"),
                   open_exchange(nb::getattr(library, "exchange")), library.attr("is_lazy"))
      .first->second;
}

const Library& numpy_library() { return library_of(nb::none()); }

}  // namespace netrun::python
