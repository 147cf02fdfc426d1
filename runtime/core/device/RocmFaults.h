// Catches the GPU faults for which ROCm 6 would abort the process.
#pragma once

#include "runtime/support/os/Process.h"

namespace ds4 {

/// Makes ROCr, the library below `hip`, report page faults and resets to `caughtRocmFault`. After
/// one, the GPUs never finish their work, so every wait must poll that function.
void catchRocmFaults(const SharedLibrary &hip);

/// Says what fault has stopped this process's AMD GPUs, or is empty if none has.
std::string_view caughtRocmFault();

} // namespace ds4
