# Without VOXMILL_FUZZ nothing here is built, but clang-tidy still learns how to compile it.
file(GLOB fuzz_sources CONFIGURE_DEPENDS *.c)
add_library(fuzz_objects OBJECT EXCLUDE_FROM_ALL ${fuzz_sources})
target_link_libraries(fuzz_objects PRIVATE voxmill_internal)
if(NOT VOXMILL_FUZZ)
  return()
endif()

target_compile_options(voxmill_objects PRIVATE -fsanitize=fuzzer-no-link)
# The median's kernels write `a & b ? c : d` to avoid branches, which only clang warns of.
target_compile_options(voxmill_internal INTERFACE -Wno-bitwise-conditional-parentheses)
# No target runs a kernel, so they only have to link.
foreach(target IN LISTS simd_targets)
  target_compile_options(${target} PRIVATE -fno-sanitize=all -O0 -g0 -w)
endforeach()

# A copy of the library whose calls with a path go to confinement.c.
set(confined ${CMAKE_CURRENT_BINARY_DIR}/libconfined.a)
foreach(call open stat lstat fopen opendir glob posix_spawnp curl_multi_add_handle)
  list(APPEND renamings --redefine-sym ${call}=confined_${call})
endforeach()
set(large_file_renamings ${renamings})
list(TRANSFORM large_file_renamings REPLACE "=" "64=")
add_custom_command(OUTPUT ${confined} DEPENDS voxmill_static
  COMMAND ${CMAKE_OBJCOPY} ${renamings} $<TARGET_FILE:voxmill_static> ${confined}
  COMMAND ${CMAKE_OBJCOPY} ${large_file_renamings} ${confined})
add_custom_target(confined_library DEPENDS ${confined})

add_executable(voxmill-fuzz $<TARGET_OBJECTS:fuzz_objects>)
add_dependencies(voxmill-fuzz confined_library)
target_link_libraries(voxmill-fuzz PRIVATE ${confined} voxmill_internal)
target_link_options(voxmill-fuzz PRIVATE -fsanitize=fuzzer)
set_target_properties(voxmill-fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
