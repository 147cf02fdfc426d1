#include "test/sim/device/Faults.h"

#include "test/sim/isa/Statement.h"

#include <charconv>

namespace ds4::sim {

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start < text.size(); start += parts.back().size() + 1)
    parts.push_back(text.substr(start, text.find(separator, start) - start));
  return parts;
}

Result<Faults> Faults::parse(std::string_view list) {
  static const std::map<std::string_view, Kind> kinds = {
      {"alloc", Kind::Allocation}, {"launch", Kind::Launch},    {"hang", Kind::Hang},
      {"nan", Kind::Nan},          {"wrong", Kind::WrongValue}, {"peer", Kind::PeerCopy},
      {"pin", Kind::Pin},          {"abort", Kind::Abort}};
  Faults parsed;
  for (std::string_view item : split(list, ',')) {
    std::vector<std::string_view> parts = split(item, ':');
    auto malformed = [&] {
      return fail("'{}' in DS4_SIM_FAULT is not KIND[:KERNEL]:N[+], with N from 1 and a KIND of "
                  "alloc, launch, hang, nan, wrong, peer or pin",
                  item);
    };
    if (parts.size() < 2 || parts.size() > 3 || !kinds.contains(parts[0]))
      return malformed();
    std::string_view number = parts.back();
    Fault fault = {.kind = kinds.at(parts[0]),
                   .kernel = std::string(parts.size() == 3 ? parts[1] : ""),
                   .persists = removeSuffix(number, "+")};
    bool takesKernel =
        fault.kind != Kind::Allocation && fault.kind != Kind::PeerCopy && fault.kind != Kind::Pin;
    if (std::from_chars(number.begin(), number.end(), fault.occasion).ptr != number.end() ||
        fault.occasion == 0 || (!takesKernel && parts.size() == 3))
      return malformed();
    parsed.faults.push_back(std::move(fault));
  }
  return parsed;
}

bool Faults::shouldInject(Kind kind, std::string_view kernel) {
  bool inject = false;
  for (Fault &fault : faults) {
    if (fault.kind != kind || kernel.find(fault.kernel) == std::string_view::npos)
      continue;
    ++fault.seen;
    inject |= fault.persists ? fault.seen >= fault.occasion : fault.seen == fault.occasion;
  }
  return inject;
}

} // namespace ds4::sim
