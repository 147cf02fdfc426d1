#include "runtime/text/chat/CallStream.h"

#include "runtime/text/chat/calls/Values.h"

namespace ds4 {

bool CallStream::extend(const ToolCall &soFar) {
  bool adds = isOpen() ? soFar.arguments.size() > sent.arguments.size() &&
                             soFar.name == sent.name && soFar.arguments.starts_with(sent.arguments)
                       : soFar.arguments.size() >= kLongArguments;
  if (adds)
    sent = soFar;
  return adds;
}

/// Returns the text that closes all that is open in the start of an object, except that object.
static std::string closersFor(std::string_view start) {
  std::string closers;
  for (size_t at = 1; at < start.size(); ++at) {
    char c = start[at];
    bool isInString = closers.ends_with('"');
    if (isInString && c == '\\')
      ++at;
    else if (closers.ends_with(c))
      closers.pop_back();
    else if (size_t kind = std::string_view("\"[{").find(c); !isInString && kind != start.npos)
      closers += "\"]}"[kind];
  }
  return {closers.rbegin(), closers.rend()};
}

std::optional<ToolCall> CallStream::close(ToolCall call) {
  if (!isOpen())
    return call;
  ToolCall start = std::exchange(sent, {});
  if (call.name != start.name)
    return std::nullopt;
  if (call.arguments.starts_with(start.arguments))
    return call;
  // The model has repeated an argument, or what began as a list has turned out to be a string. All
  // arguments are then sent again, since JSON parsers keep the last value of a repeated name.
  std::string repeated = fmt::format("{}{},{}", start.arguments, closersFor(start.arguments),
                                     std::string_view(call.arguments).substr(1));
  if (parseValue(repeated) != call.arguments)
    return std::nullopt;
  call.arguments = std::move(repeated);
  return call;
}

} // namespace ds4
