# What `cmake --install` puts in place.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

add_custom_command(OUTPUT voxmill.1 voxmill.bash DEPENDS voxmill
  COMMAND voxmill --man > voxmill.1
  COMMAND voxmill --completion > voxmill.bash)
add_custom_target(voxmill_documents ALL DEPENDS voxmill.1 voxmill.bash)

set_target_properties(voxmill_shared PROPERTIES EXPORT_NAME voxmill)
install(TARGETS voxmill voxmill_static)
if(TARGET voxmill-mpi)
  install(TARGETS voxmill-mpi)
endif()
install(TARGETS voxmill_shared EXPORT voxmill INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES include/voxmill.h TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(FILES ${PROJECT_BINARY_DIR}/voxmill.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${PROJECT_BINARY_DIR}/voxmill.bash RENAME voxmill
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/voxmill)
install(EXPORT voxmill NAMESPACE voxmill:: FILE voxmillConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(voxmillConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/voxmillConfigVersion.cmake DESTINATION ${package_folder})

# Relative to the file itself, so that `cmake --install --prefix` and moving the tree both work.
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN private_packages " " private_packages)
configure_file(cmake/voxmill.pc.in voxmill.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/voxmill.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
