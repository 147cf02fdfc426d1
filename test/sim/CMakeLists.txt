add_library(ds4-hipsim SHARED
            isa/Control.cpp isa/CrossLane.cpp isa/Decoder.cpp isa/LoadStore.cpp isa/Matrix.cpp
            isa/Memory.cpp isa/Scalar.cpp isa/Statement.cpp isa/VectorDecode.cpp
            isa/VectorExecute.cpp isa/VectorOpcodes.cpp
            device/CodeObject.cpp device/Faults.cpp device/HipDevices.cpp
            device/HipLaunch.cpp device/HipMemory.cpp device/Launch.cpp device/Machine.cpp)
target_include_directories(ds4-hipsim SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(ds4-hipsim PRIVATE ds4-support LLVM)
# The instruction set is the least that the CPU target needs too. Loops over lanes ask to be
# vectorized, which those that call the maths library cannot be.
target_compile_options(ds4-hipsim PRIVATE -march=x86-64-v3 -ffp-contract=off -fno-math-errno
                       -Wno-pass-failed -Wno-psabi)
# As HIP does, it keeps its state until the process ends.
target_link_options(ds4-hipsim PRIVATE LINKER:-z,nodelete LINKER:-z,defs LINKER:--exclude-libs,ALL)
set_target_properties(ds4-hipsim PROPERTIES CXX_VISIBILITY_PRESET hidden)
