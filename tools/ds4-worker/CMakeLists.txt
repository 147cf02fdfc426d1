add_executable(ds4-worker Main.cpp PostOffice.cpp Worker.cpp)
target_link_libraries(ds4-worker PRIVATE ds4-tool-support PkgConfig::mpi)
target_compile_definitions(ds4-worker PRIVATE OMPI_SKIP_MPICXX)
ds4_skip_optimizer(Main.cpp)
