#include "backend/files/release.h"

namespace netrun::backend {

std::string_view release() { return NETRUN_VERSION; }

}  // namespace netrun::backend
