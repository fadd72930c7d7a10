pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC voxmill_static voxmill_internal PkgConfig::CMOCKA)

# The reference alone, for python/test_reference.py. Python cannot load a sanitized library.
file(GLOB reference_sources CONFIGURE_DEPENDS support/reference*.c)
add_library(reference MODULE ${reference_sources} support/image.c support/common.c)
set_target_properties(reference PROPERTIES C_VISIBILITY_PRESET default)
target_include_directories(reference PRIVATE . ../include)
target_compile_options(reference PRIVATE -fno-sanitize=all)
target_link_options(reference PRIVATE -fno-sanitize=all)
target_link_libraries(reference PRIVATE m)

set(engine_tests test_api test_descriptor test_faults test_random_pipelines)
file(GLOB test_sources CONFIGURE_DEPENDS test_*.c)
foreach(source ${test_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
  # The limit turns a deadlock into a failure.
  set_tests_properties(${name} PROPERTIES TIMEOUT 900)
  if(name IN_LIST engine_tests)
    set_tests_properties(${name} PROPERTIES LABELS engine)
  endif()
endforeach()
