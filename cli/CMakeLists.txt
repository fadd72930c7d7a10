file(GLOB cli_sources CONFIGURE_DEPENDS *.c)
add_executable(voxmill ${cli_sources})
target_link_libraries(voxmill PRIVATE voxmill_static PkgConfig::JANSSON Threads::Threads m)
set_target_properties(voxmill PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
