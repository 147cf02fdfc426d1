add_subdirectory(import)

add_library(ds4-passes STATIC
  passes/Bufferize.cpp passes/Decompose.cpp passes/DeferAppends.cpp passes/FuseMaps.cpp
  passes/FuseProducts.cpp passes/FusePrologues.cpp passes/MergeMaps.cpp passes/OutlineKernels.cpp
  passes/PackOperands.cpp passes/Passes.cpp passes/Place.cpp passes/PlanBuffers.cpp
  passes/Regions.cpp passes/SinkRemaps.cpp passes/SortChoices.cpp
  passes/SpecializeEntries.cpp passes/SplitAttention.cpp passes/VerifyPlan.cpp)
ds4_tablegen(ds4-passes passes/Passes.td passes/Passes.h.inc -gen-pass-decls)
target_link_libraries(ds4-passes PUBLIC ds4-codegen)

add_library(ds4-compiler STATIC
  Compiler.cpp ProgramWriter.cpp models/DeepSeek4.cpp models/FeedForward.cpp models/Gemma4.cpp
  models/Llama.cpp models/ModelBuilder.cpp models/ModelFile.cpp models/ModelMaths.cpp
  models/ModelState.cpp models/Models.cpp models/Qwen35.cpp models/Rope.cpp)
target_link_libraries(ds4-compiler PUBLIC ds4-passes ds4-import)
