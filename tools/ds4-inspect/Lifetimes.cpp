#include "tools/ds4-inspect/Lifetimes.h"

#include "runtime/format/Plans.h"

#include <map>

namespace ds4 {

std::vector<Lifetime> findLifetimes(const fb::PlanT &plan, const fb::EntryT &entry) {
  std::vector<Lifetime> lifetimes;
  std::map<uint32_t, size_t> latest; // This maps a buffer to the index of its latest lifetime.
  size_t time = 0;
  auto write = [&](uint32_t buffer, std::string writer, bool isCopied = true) {
    if (plan.buffers[buffer]->kind != fb::BufferKind::Scratch)
      return;
    latest[buffer] = lifetimes.size();
    lifetimes.push_back({plan.buffers[buffer].get(), std::move(writer), isCopied, time, time});
  };
  auto read = [&](uint32_t buffer, size_t when) {
    if (auto found = latest.find(buffer); found != latest.end())
      lifetimes[found->second].last = std::max(lifetimes[found->second].last, when);
  };
  Prefetches prefetches = prefetchesOf(entry);
  for (const auto &stage : entry.stages) {
    for (const auto &input : stage->inputs) {
      for (const auto &part : input->parts) {
        read(part->source, std::max<size_t>(time, 1) - 1);
        write(part->destination,
              "a copy from " + plan.devices[plan.buffers[part->source]->device]->name);
      }
    }
    for (const auto &launch : stage->launches) {
      const fb::KernelT &kernel = *plan.kernels[launch->kernel];
      std::vector<const fb::CopyT *> starting = prefetches[launch.get()];
      for (const auto &fetch : launch->fetches)
        if (fetch->ahead == 0)
          starting.push_back(fetch.get());
      for (const fb::CopyT *fetch : starting)
        write(fetch->destination, "a copy of " + plan.buffers[fetch->source]->name);
      for (size_t i = 0; i < launch->buffers.size(); ++i) {
        if (i < kernel.arguments.size() && kernel.arguments[i]->written)
          write(launch->buffers[i], kernel.name, /*isCopied=*/false);
        else
          read(launch->buffers[i], time);
      }
      ++time;
    }
  }
  return lifetimes;
}

} // namespace ds4
