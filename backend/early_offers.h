#pragma once

#include <functional>
#include <vector>

#include "backend/step.h"
#include "backend/tactic.h"

namespace netrun::backend {

/// For a `Device` whose offers take long enough to hold up the loading of an engine.
class EarlyOffers {
 public:
  virtual ~EarlyOffers() = default;

  /// As `Device::offer`, but asks no further provider once one has offered what `is_wanted`.
  virtual std::vector<Tactic> offer_until(const Step& step,
                                          const std::function<bool(const Tactic&)>& is_wanted) const = 0;
};

}  // namespace netrun::backend
