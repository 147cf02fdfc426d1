add_library(ds4-device STATIC AmdMemory.cpp CpuDevice.cpp CudaDriver.cpp Device.cpp Discovery.cpp
            GpuDevice.cpp GpuDriver.cpp GpuStream.cpp HipDriver.cpp HostCopyQueue.cpp
            RocmFaults.cpp RocmLibraries.cpp ThreadPool.cpp)
target_link_libraries(ds4-device PUBLIC ds4-format)
