# Mechanical code, written at build time into the build folder.
set(generated_root ${PROJECT_BINARY_DIR}/generated)
set(generated_headers ${generated_root}/median_networks.h ${generated_root}/median_networks_cpu.h)
file(MAKE_DIRECTORY ${generated_root})
add_executable(median_networks generators/median_networks.c)
add_custom_command(OUTPUT ${generated_headers} DEPENDS median_networks
  COMMAND median_networks > ${generated_root}/median_networks.h
  COMMAND median_networks cpu > ${generated_root}/median_networks_cpu.h)
add_custom_target(voxmill_generated DEPENDS ${generated_headers})
target_include_directories(voxmill_internal INTERFACE ${generated_root})
add_dependencies(voxmill_objects voxmill_generated)
