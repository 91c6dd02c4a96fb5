# The folders are fixed rather than GNUInstallDirs': the program and the library find their parts by them.
include(CMakePackageConfigHelpers)
set(package_dir lib/cmake/tilesmith)
get_property(plugins GLOBAL PROPERTY TILESMITH_PLUGINS)

# One RPATH serves both trees. To change it on installing, CMake would pad it with the working folder.
set_target_properties(tilesmith tilesmith_api tilesmith-worker tilesmith_tracer ${plugins} PROPERTIES
  INSTALL_RPATH "${TILESMITH_LIBRARY_DIRS}" BUILD_WITH_INSTALL_RPATH ON)

install(TARGETS tilesmith tilesmith_api tilesmith_plugin_api EXPORT tilesmith
  RUNTIME DESTINATION bin
  LIBRARY DESTINATION lib
  FILE_SET HEADERS DESTINATION include
  INCLUDES DESTINATION include)
install(TARGETS tilesmith-worker RUNTIME DESTINATION libexec/tilesmith)
install(TARGETS ${plugins} LIBRARY DESTINATION lib/tilesmith/plugins)
install(TARGETS tilesmith_tracer LIBRARY DESTINATION lib/tilesmith)
foreach(module IN ITEMS tilesmith_hooks tilesmith_mpi tilesmith_onnx)
  if(TARGET ${module})
    set_target_properties(${module} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
    install(TARGETS ${module} LIBRARY DESTINATION lib/tilesmith)
  endif()
endforeach()
# CMake leaves folders below the source tree out of that link path, and .deps/ is one.
if(TARGET tilesmith_onnx)
  set_target_properties(tilesmith_onnx PROPERTIES INSTALL_RPATH $<TARGET_FILE_DIR:ONNX::onnx>)
endif()
install(FILES LICENSE DESTINATION share/doc/tilesmith)
install(FILES cli/shells/tilesmith.bash DESTINATION share/bash-completion/completions RENAME tilesmith)
install(FILES cli/shells/tilesmith.fish DESTINATION share/fish/vendor_completions.d)
install(FILES cli/shells/tilesmith.zsh DESTINATION share/zsh/site-functions RENAME _tilesmith)

# The targets need no other package, so their own file is the whole config.
install(EXPORT tilesmith NAMESPACE tilesmith:: FILE tilesmithConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(tilesmithConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tilesmithConfigVersion.cmake DESTINATION ${package_dir})

# A build has one CPack config, which belongs to the top project.
if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME tilesmith-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_STRIP_FILES ON)
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES "^${PROJECT_SOURCE_DIR}/(build[^/]*|runs|[.](git|deps|cache))(/|$)")
  set(CPACK_VERBATIM_VARIABLES ON)
  include(CPack)
endif()
