#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "backend/device.h"

namespace netrun::testing::random {

/// Changes a tactic before the planner sees it, to plant a fault.
using Tamper = std::function<void(const backend::Step&, backend::Tactic&)>;

/// A device that runs on `runner` what `planner` offers, with estimates that make the planner take a random
/// tactic for each step, and fuse or split steps at random. The luck of a tactic follows only from `seed` and
/// its name, so it lasts while a network is shrunk. It takes 8 bits wherever they are allowed.
std::shared_ptr<backend::Device> with_random_tactics(std::shared_ptr<backend::Device> runner,
                                                     std::shared_ptr<backend::Device> planner,
                                                     std::uint64_t seed, Tamper tamper = {});

/// A tactic's provider and name without its sizes, such as `netrun/wgmma_halo_resident`.
std::string kind_of(const backend::Tactic& tactic);

}  // namespace netrun::testing::random
