// The operating system, as GPU drivers and bug reports need it.
#pragma once

#include <string>

namespace ds4 {

/// As `uname -r` prints it.
std::string kernelRelease();

/// Of a kernel module such as "amdgpu", or else why it has none.
std::string kernelModuleVersion(const std::string &name);

/// From now on, `exit` flushes the C streams and ends the process with its status, without running
/// the handlers and destructors of libraries. A GPU runtime's may wait for a hung device for ever.
void skipExitHandlers();

} // namespace ds4
