#pragma once

#include <netrun/options.h>

#include "backend/options.h"

namespace netrun::api {

/// Starts to open the default device if `options` name none.
BuildOptions with_device(BuildOptions options);

/// The same options, with callbacks that turn internal things into their public descriptions.
backend::Options backend_options(const BuildOptions& options);

}  // namespace netrun::api
