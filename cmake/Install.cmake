# Defines what is installed. The components runtime, worker and compiler use the system's libraries.
# The components runtime-bundle and compiler-bundle add copies of those libraries, and are installed
# only on request.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# This is not CMAKE_INSTALL_LIBDIR, since ds4-compile always looks for its bundled clang in lib/ds4.
set(bundle lib/ds4)
file(RELATIVE_PATH prefix_from_libraries /x/${CMAKE_INSTALL_LIBDIR} /x)
set(prefix_from_pkgconfig ../${prefix_from_libraries})

function(ds4_install_tools component)
  set_target_properties(${ARGN} PROPERTIES
    INSTALL_RPATH $ORIGIN/../${bundle}/lib INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${ARGN} COMPONENT ${component})
endfunction()

function(ds4_install_completions component)
  foreach(tool ${ARGN})
    foreach(pair "bash;bash-completion/completions/${tool}" "zsh;zsh/site-functions/_${tool}"
                 "fish;fish/vendor_completions.d/${tool}.fish")
      list(GET pair 0 shell)
      list(GET pair 1 name)
      set(script ${PROJECT_BINARY_DIR}/share/${name})
      get_filename_component(folder ${name} DIRECTORY)
      file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/${folder})
      add_custom_command(OUTPUT ${script} COMMAND ${tool} --completion ${shell} > ${script}
                         DEPENDS ${tool})
      list(APPEND scripts ${script})
      install(FILES ${script} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder} COMPONENT ${component})
    endforeach()
  endforeach()
  add_custom_target(${component}-completions ALL DEPENDS ${scripts})
endfunction()

function(ds4_install_bundle component)
  list(JOIN ARGN "\" \"" arguments)
  install(CODE "
    cmake_policy(VERSION ${CMAKE_MINIMUM_REQUIRED_VERSION})
    include(\"${CMAKE_CURRENT_FUNCTION_LIST_DIR}/Bundle.cmake\")
    ds4_bundle(${bundle} \"${arguments}\")" COMPONENT ${component}-bundle EXCLUDE_FROM_ALL)
endfunction()

set(runtime_tools ds4-bench ds4-inspect ds4-run ds4-server ds4-tune)
ds4_install_tools(runtime ${runtime_tools})
ds4_install_completions(runtime ${runtime_tools})
ds4_install_bundle(runtime PROGRAMS $<TARGET_FILE:ds4-run> $<TARGET_FILE:ds4-server>)
install(TARGETS ds4-listen-only LIBRARY DESTINATION ${bundle} COMPONENT runtime)
install(FILES tools/ds4-server/ds4-server.service DESTINATION lib/systemd/system COMPONENT runtime)
install(FILES LICENSE README.md TYPE DOC COMPONENT runtime)
# ds4-server holds a copy of the chat page's libraries, so their licences go wherever it goes.
install(CODE "
  include(\"${CMAKE_CURRENT_LIST_DIR}/Bundle.cmake\")
  set(folder \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${bundle}/licenses\")
  file(MAKE_DIRECTORY \"\${folder}\")
  ds4_copy_licence(\"${DS4_HIGHLIGHT_JS}\" \"\${folder}\")
  ds4_copy_licence(\"${DS4_MARKDOWN_IT}\" \"\${folder}\")" COMPONENT runtime)
install(DIRECTORY docs examples TYPE DOC COMPONENT runtime)

set_target_properties(ds4 PROPERTIES INSTALL_RPATH $ORIGIN/${prefix_from_libraries}/${bundle}/lib)
install(TARGETS ds4 EXPORT ds4
        LIBRARY COMPONENT runtime
        PUBLIC_HEADER COMPONENT runtime
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ds4)
install(EXPORT ds4 FILE ds4Config.cmake NAMESPACE ds4:: DESTINATION ${config_folder}
        COMPONENT runtime)
write_basic_package_version_file(ds4ConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/ds4ConfigVersion.cmake DESTINATION ${config_folder}
        COMPONENT runtime)
configure_file(cmake/ds4.pc.in ds4.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ds4.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT runtime)

if(TARGET ds4-worker)
  ds4_install_tools(worker ds4-worker)
endif()

if(DS4_BUILD_COMPILER)
  ds4_install_tools(compiler ds4-compile ds4-hiprtc ds4-opt ds4-report)
  ds4_install_completions(compiler ds4-compile ds4-report)
  # Kernels include no system header, so clang needs only the linker beside it.
  ds4_install_bundle(compiler PROGRAMS $<TARGET_FILE:ds4-compile> TOOLS
    ${LLVM_TOOLS_BINARY_DIR}/clang ${LLVM_TOOLS_BINARY_DIR}/ld.lld ${LLVM_TOOLS_BINARY_DIR}/lld)
endif()
