# Builds the example against an installed voxmill:
#   cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build/examples
cmake_minimum_required(VERSION 3.18)
project(voxmill_example C)

if(NOT TARGET voxmill::voxmill)
  find_package(voxmill 0.1 REQUIRED)
endif()
add_executable(projection projection.c)
target_link_libraries(projection PRIVATE voxmill::voxmill)
