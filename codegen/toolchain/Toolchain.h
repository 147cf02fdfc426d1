// Compiles kernel source to code objects, in child processes and behind a cache keyed by content.
#pragma once

#include "codegen/target/Target.h"
#include "codegen/toolchain/KernelLibrary.h"
#include "runtime/format/Program_generated.h"

namespace ds4::codegen {

/// The compiler for AMD targets. The CPU and NVIDIA always use clang.
enum class Toolchain : uint8_t {
  /// Uses clang, whose code the tests check on every target, or hiprtc if clang is missing.
  Auto,
  Hiprtc,
  Clang,
};

/// For a GPU, returns one code object for each kernel, in order. For the CPU, returns one code
/// object with all of the kernels for each instruction set, or only for `onlyIsa` if that is not
/// empty.
Result<std::vector<fb::CodeObjectT>> compileKernels(std::span<const KernelSource> kernels,
                                                    const Target &target, Toolchain toolchain,
                                                    std::string_view onlyIsa);

} // namespace ds4::codegen
