// When each piece of scratch memory is in use, as an entry's launches and copies show it.
#pragma once

#include "runtime/format/Program_generated.h"

#include <string>

namespace ds4 {

struct Lifetime {
  const fb::BufferT *buffer;
  /// The kernel or the copy that fills it.
  std::string writer;
  bool isCopied;
  /// Counted in launches; a copy has the number of the launch that follows it.
  size_t first;
  size_t last;
};

std::vector<Lifetime> findLifetimes(const fb::PlanT &plan, const fb::EntryT &entry);

} // namespace ds4
