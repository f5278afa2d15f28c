#pragma once

#include <memory>

#include "backend/device.h"

namespace netrun::backend::cpu {

std::shared_ptr<Device> open_device(Allocate allocate = {});

}  // namespace netrun::backend::cpu
