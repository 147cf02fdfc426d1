#include "runtime/support/Log.h"

#include <cstdio>
#include <mutex>

namespace ds4 {

std::string printable(std::string_view text) {
  std::string shown;
  for (char c : text) {
    auto byte = static_cast<unsigned char>(c);
    if ((byte < 0x20 && c != '\n') || byte == 0x7f)
      shown += fmt::format("\\x{:02x}", byte);
    else
      shown += c;
  }
  return shown;
}

static thread_local int quietScopes = 0;

static std::mutex sinkMutex;
static LogSink currentSink;

void redirectLog(LogSink sink) {
  std::scoped_lock lock(sinkMutex);
  currentSink = std::move(sink);
}

QuietLog::QuietLog() { ++quietScopes; }
QuietLog::~QuietLog() { --quietScopes; }

void logLine(std::string_view level, std::string_view text) {
  if (quietScopes > 0)
    return;
  std::scoped_lock lock(sinkMutex);
  if (currentSink)
    return currentSink(level, text);
  std::fputs(fmt::format("{}: {}\n", level, printable(text)).c_str(), stderr);
}

} // namespace ds4
