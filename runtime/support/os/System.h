// Wraps the system calls that GPU drivers, MPI workers and bug reports need.
#pragma once

#include <chrono>
#include <string>

namespace ds4 {

/// Returns the kernel's release, as `uname -r` prints it.
std::string kernelRelease();

/// Returns the version of a kernel module such as "amdgpu", or the reason why it has none.
std::string kernelModuleVersion(const std::string &name);

/// Makes a later `exit` flush the C streams and end the process without running the handlers and
/// destructors of libraries. A GPU runtime's handlers may wait for a hung device for ever.
void skipExitHandlers();

/// Returns whether `host` is empty, "localhost", or this machine's name with or without its domain.
bool isThisMachine(std::string_view host);

/// Sets an alarm that ends the process, to guard a call that may never return. Zero cancels it.
void endProcessAfter(std::chrono::seconds time);
[[noreturn]] void endProcessAndItsParent();
/// Ends a process that was started as a `ChildProcess`, together with all that it has started.
[[noreturn]] void endProcessAndItsChildren();

/// Returns the memory of freed blocks to the system, which the allocator would keep.
void releaseFreedMemory();

/// Lowers this thread's timer slack. By default, a sleep may last 50 µs longer than asked.
void sharpenTimers();

} // namespace ds4
