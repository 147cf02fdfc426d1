// Questions about a plan that the checker, the runtime and the reports all ask.
#pragma once

#include "runtime/format/Program_generated.h"

#include <string_view>

namespace ds4 {

constexpr std::string_view kCpuTarget = "cpu";

/// Of the entries called `name`, the smallest that holds `rows` rows, or null.
const fb::EntryT *findEntry(const fb::PlanT &plan, std::string_view name, uint64_t rows);

/// The first of that name.
const fb::BufferT *findPort(const fb::PlanT &plan, std::string_view name);

/// All that is allocated on the device.
uint64_t arenaBytes(const fb::DeviceT &device);

uint64_t inputBytesPerToken(const fb::StageT &stage);

/// The `HOST` of a device that is named `HOST/TARGET`, and else nothing: the tool's own machine.
std::string_view hostOf(const fb::DeviceT &device);

/// Each of `Plan.devices` by its name, and with a number if several have that name.
std::vector<std::string> deviceLabels(const fb::PlanT &plan);

/// `Plan.kernels`, with null for each that the device does not launch.
std::vector<const fb::KernelT *> kernelsOf(const fb::PlanT &plan, uint32_t device);

/// Of one token of one sequence.
struct DecodeCost {
  uint64_t launches = 0;
  uint64_t weightBytes = 0;
  /// Stages that take inputs from another host, and the bytes of those inputs.
  uint64_t hops = 0;
  uint64_t linkBytes = 0;
  std::vector<uint64_t> weightBytesByDevice;
};
DecodeCost decodeCost(const fb::PlanT &plan);

} // namespace ds4
