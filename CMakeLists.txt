cmake_minimum_required(VERSION 3.18)
file(STRINGS include/voxmill.h version_line REGEX "define VXM_VERSION")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(voxmill VERSION ${version} LANGUAGES C)

option(VOXMILL_TESTS "Build the tests (needs cmocka)" OFF)
option(VOXMILL_WERROR "Treat warnings as errors" OFF)
option(VOXMILL_CUDA "Build the CUDA kernels if nvcc is found" ON)
option(VOXMILL_CUDA_ALL "Build machine code for every GPU generation that nvcc knows" OFF)
set(VOXMILL_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
# Contraction would let the compiler change bits between a loop's body and its tail.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-trapping-math -Wall -Wextra -Wshadow
                    -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wno-unused-parameter)
if(VOXMILL_WERROR)
  add_compile_options(-Werror)
endif()
if(VOXMILL_SANITIZE)
  add_compile_options(-fsanitize=${VOXMILL_SANITIZE} -fno-sanitize-recover=all -g
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${VOXMILL_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

# What the library's own sources compile and link against.
add_library(voxmill_internal INTERFACE)
target_include_directories(voxmill_internal INTERFACE include src)
target_link_libraries(voxmill_internal INTERFACE Threads::Threads m ${CMAKE_DL_LIBS})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "_simd\\.c$")
add_library(voxmill_objects OBJECT ${sources})
target_link_libraries(voxmill_objects PRIVATE voxmill_internal)
set(objects $<TARGET_OBJECTS:voxmill_objects>)

include(cmake/formats.cmake)
include(cmake/simd.cmake)
include(cmake/gpu.cmake)

add_library(voxmill_shared SHARED ${objects})
add_library(voxmill_static STATIC ${objects})
foreach(library voxmill_shared voxmill_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME voxmill)
  target_include_directories(${library} PUBLIC include)
  target_link_libraries(${library} PRIVATE voxmill_internal)
endforeach()

add_subdirectory(cli)
add_subdirectory(demo)
if(VOXMILL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
