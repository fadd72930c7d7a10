add_executable(voxmill-phantom main.c phantom.c scan.c)
target_link_libraries(voxmill-phantom PRIVATE voxmill_static m)
set_target_properties(voxmill-phantom PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
