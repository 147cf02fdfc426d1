# What CPack needs to know. scripts/package makes all the packages.
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Ahead-of-time compiler for language models on AMD GPUs")
set(CPACK_PACKAGE_CONTACT "The ds4 developers")
set(CPACK_PACKAGE_VENDOR ${CPACK_PACKAGE_CONTACT})
set(CPACK_STRIP_FILES ON)
set(CPACK_THREADS 0)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/PackageContents.cmake)

set(CPACK_ARCHIVE_COMPONENT_INSTALL ON)

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "Runs and serves compiled models. It needs no LLVM.")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SUGGESTS "ds4-compiler, ds4-worker")
set(CPACK_DEBIAN_WORKER_DESCRIPTION "Runs one host's part of a model that spans several.")
set(CPACK_DEBIAN_WORKER_PACKAGE_DEPENDS "ds4-runtime (= ${PROJECT_VERSION}), openmpi-bin")
set(CPACK_DEBIAN_COMPILER_DESCRIPTION "Compiles models for AMD GPUs, NVIDIA GPUs and CPUs.")
set(CPACK_DEBIAN_COMPILER_PACKAGE_DEPENDS "ds4-runtime (= ${PROJECT_VERSION}), clang-22, lld-22")

include(CPack)
