file(GLOB_RECURSE kernel_headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} kernels/*.h)
list(APPEND kernel_headers runtime/format/Layouts.h runtime/format/Step.h)
list(TRANSFORM kernel_headers PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE kernel_paths)
set(embedded ${PROJECT_BINARY_DIR}/include/codegen/KernelFiles.inc)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${kernel_headers}" -DOUTPUT=${embedded}
          -P ${PROJECT_SOURCE_DIR}/cmake/EmbedFiles.cmake
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  DEPENDS ${kernel_paths} ${PROJECT_SOURCE_DIR}/cmake/EmbedFiles.cmake
  VERBATIM)

# The part that needs no MLIR: from source text to code objects.
add_library(ds4-toolchain STATIC
  target/ScheduleTable.cpp target/Target.cpp
  toolchain/KernelLibrary.cpp toolchain/Toolchain.cpp ${embedded})
target_link_libraries(ds4-toolchain PUBLIC ds4-format)
target_compile_definitions(ds4-toolchain PRIVATE DS4_CLANG="${LLVM_TOOLS_BINARY_DIR}/clang")

add_library(ds4-codegen STATIC
  emit/Emit.cpp emit/EmitAnchor.cpp emit/EmitMap.cpp emit/EmitProduct.cpp emit/KernelWriter.cpp
  emit/RegionFunction.cpp schedule/Anchors.cpp schedule/AttentionTemplates.cpp
  schedule/DecodeAttentionTemplates.cpp schedule/ScoreTemplates.cpp target/AttentionTiling.cpp
  schedule/DeltaRuleTemplates.cpp schedule/KernelKey.cpp schedule/KernelSchedule.cpp
  schedule/KernelTemplate.cpp schedule/MatmulTemplates.cpp schedule/MatVecTemplate.cpp
  schedule/PrefillMatmulTemplate.cpp schedule/RowProgram.cpp schedule/SamplerTemplates.cpp
  schedule/Schedule.cpp schedule/SelectionTemplates.cpp schedule/SkinnyMatmulTemplate.cpp
  target/LaunchParts.cpp target/Layout.cpp target/Rounds.cpp
  target/Site.cpp target/Tiling.cpp)
ds4_tablegen(ds4-codegen schedule/AnchorInterface.td schedule/AnchorInterface.h.inc
             -gen-op-interface-decls)
ds4_tablegen(ds4-codegen schedule/AnchorInterface.td schedule/AnchorInterface.cpp.inc
             -gen-op-interface-defs)
target_link_libraries(ds4-codegen PUBLIC ds4-dialects ds4-toolchain)
