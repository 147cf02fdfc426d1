// Detects the memory budgets that the compiler would find on this machine, to decide whether a
// cached artifact must be planned again.
#pragma once

#include "runtime/core/device/Discovery.h"
#include "tools/common/flags/CompileFlags.h"

namespace ds4 {

/// Returns the devices of this machine that the flags select, with the budgets to plan for.
Result<std::vector<DeviceInfo>> devicesToPlanFor(const CompileFlags &flags);

class DetectedBudgets {
public:
  /// Detects the budgets, unless the flags give every device an explicit size.
  static Result<DetectedBudgets> measure(const CompileFlags &flags);

  std::string describeGpus() const;

  /// Returns text that records these budgets and `plan`, for a later call of `areAsRecorded`.
  std::string record(const fb::PlanT &plan) const;
  /// Returns whether `text` is a record of `plan`, and the budgets have since changed too little to
  /// be worth planning again.
  bool areAsRecorded(const std::string &text, const fb::PlanT &plan) const;

private:
  std::string headingOf(const fb::PlanT &plan) const;

  std::vector<DeviceInfo> devices;
  /// Whether the plan also depends on other hosts' budgets. Only the compiler queries those, so it
  /// must then run every time.
  bool asksHosts = false;
};

} // namespace ds4
