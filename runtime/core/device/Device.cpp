#include "runtime/core/device/Device.h"

namespace ds4 {
namespace {

class ReachedEvent final : public Event {
public:
  Result<bool> isReached() const override { return true; }
  Status wait() const override { return {}; }
};

} // namespace

Result<SharedEvent> Device::mark() {
  DS4_TRY(synchronize());
  return std::make_shared<ReachedEvent>();
}

} // namespace ds4
