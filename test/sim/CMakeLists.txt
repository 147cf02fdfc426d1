# A stand-in for AMD's HIP library that interprets GPU code on the CPU; see docs/simulator.md.
add_library(ds4-hipsim SHARED
            isa/Control.cpp isa/CrossLane.cpp isa/Decoder.cpp isa/LdsBanks.cpp isa/LoadStore.cpp
            isa/Matrix.cpp isa/Memory.cpp isa/Scalar.cpp isa/Statement.cpp isa/VectorDecode.cpp
            isa/VectorExecute.cpp isa/VectorOpcodes.cpp
            device/BufferSizes.cpp device/CodeObject.cpp device/Faults.cpp device/HipDevices.cpp
            device/HipLaunch.cpp device/HipMemory.cpp device/Launch.cpp device/Machine.cpp
            device/SharedUse.cpp device/StreamOrder.cpp)
target_include_directories(ds4-hipsim SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(ds4-hipsim PRIVATE ds4-format LLVM)
# x86-64-v3 is also the least that ds4's CPU target needs. Every loop over lanes asks to be
# vectorized, and -Wno-pass-failed silences the loops that cannot be because they call libm.
target_compile_options(ds4-hipsim PRIVATE -march=x86-64-v3 -ffp-contract=off -fno-math-errno
                       -Wno-pass-failed -Wno-psabi)
# Like HIP, the library keeps its state until the process ends.
target_link_options(ds4-hipsim PRIVATE LINKER:-z,nodelete LINKER:-z,defs LINKER:--exclude-libs,ALL)
set_target_properties(ds4-hipsim PROPERTIES CXX_VISIBILITY_PRESET hidden)
