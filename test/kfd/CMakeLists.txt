# A stand-in for Linux's driver of AMD GPUs, over which the real ROCm runs; see docs/real-rocm.md.
pkg_check_modules(drm REQUIRED libdrm_amdgpu)
add_library(ds4-kfd MODULE
            driver/Driver.cpp driver/Events.cpp driver/Memory.cpp
            gpu/AqlQueue.cpp gpu/Dispatch.cpp gpu/SdmaQueue.cpp gpu/Simulator.cpp
            hooks/Drm.cpp hooks/Hsa.cpp hooks/System.cpp)
# The kernel's header includes <drm/drm.h>, which Debian 12 has only in the folder libdrm.
file(CONFIGURE OUTPUT include/drm/drm.h CONTENT "#include <libdrm/drm.h>\n")
target_include_directories(ds4-kfd SYSTEM PRIVATE ${drm_INCLUDE_DIRS}
                           ${CMAKE_CURRENT_BINARY_DIR}/include)
target_link_libraries(ds4-kfd PRIVATE ds4-support)
target_link_options(ds4-kfd PRIVATE LINKER:-z,defs LINKER:--exclude-libs,ALL)
# The simulator does the heavy work, so the optimizer would only slow the build.
target_compile_options(ds4-kfd PRIVATE -O0)
set_target_properties(ds4-kfd PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/lib)
add_dependencies(ds4-kfd ds4-hipsim)
