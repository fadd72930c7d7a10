pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
file(GLOB step_sources CONFIGURE_DEPENDS steps/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC voxmill_static voxmill_internal PkgConfig::CMOCKA)
# Objects, since a linker would take nothing from an archive: each file adds its tests itself.
add_library(step_tests OBJECT ${step_sources})
target_link_libraries(step_tests PUBLIC test_support)
set_target_properties(test_support step_tests PROPERTIES C_VISIBILITY_PRESET default)

# The references, for python/test_reference.py. Python cannot load a sanitized library.
if(NOT VOXMILL_SANITIZE)
  add_library(reference MODULE)
  target_link_libraries(reference PRIVATE step_tests)
endif()

set(engine_tests test_api test_descriptor test_faults test_random_pipelines)
# These start first, so that no core stands idle at the end.
set(long_tests test_faults test_random_pipelines test_volume_blurs test_steps_gaussian
               test_steps_match test_steps_measure test_steps_median)
file(GLOB test_sources CONFIGURE_DEPENDS test_*.c)
# These take every format and codec in turn.
set(system_tests test_changing_inputs test_commit test_system_faults)
foreach(part TIFF HDF5 PNG CAIRO DEFLATE ZSTD BLOSC NIFTI)
  get_target_property(parts voxmill_internal INTERFACE_COMPILE_DEFINITIONS)
  if(system_tests AND NOT VXM_HAVE_${part} IN_LIST parts)
    message(STATUS "Leaving out ${system_tests}: they need ${part}")
    list(FILTER test_sources EXCLUDE REGEX "test_changing_inputs|test_commit|test_system_faults")
    set(system_tests "")
  endif()
endforeach()

function(add_c_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  # The limit turns a deadlock into a failure.
  set_tests_properties(${name} PROPERTIES TIMEOUT 900)
  if(name IN_LIST long_tests)
    set_tests_properties(${name} PROPERTIES COST 100)
  endif()
  if(name IN_LIST engine_tests)
    set_tests_properties(${name} PROPERTIES LABELS engine)
  endif()
endfunction()

foreach(source ${test_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  if(NOT name STREQUAL "test_steps")
    add_c_test(${name} ${name})
  endif()
endforeach()
foreach(name test_faults test_random_pipelines test_steps)
  target_link_libraries(${name} PRIVATE step_tests)
endforeach()
foreach(source ${step_sources})
  get_filename_component(name ${source} NAME_WE)
  add_c_test(test_steps_${name} test_steps ${name}.c)
endforeach()
# A kernel that uses float64 fails to compile here, unless its operator has `needs_float64`.
if(VOXMILL_OPENCL AND NOT VOXMILL_SANITIZE)
  add_c_test(test_steps_without_float64 test_steps)
  set_tests_properties(test_steps_without_float64 PROPERTIES COST 200
    ENVIRONMENT "VOXMILL_NO_FLOAT64=1;VOXMILL_TEST_DEVICES=opencl;VOXMILL_TEST_QUICK=1")
endif()

if(system_tests)
  add_library(test_files STATIC system/folders.c system/hdf5_files.c system/sample_files.c)
  target_link_libraries(test_files PUBLIC test_support)
  foreach(name ${system_tests})
    target_link_libraries(${name} PRIVATE test_files)
  endforeach()
  foreach(name test_commit test_system_faults)
    target_sources(${name} PRIVATE system/failing_calls.c system/failing_files.c
                                   system/failing_memory.c)
    foreach(call malloc calloc realloc free posix_memalign strdup strndup asprintf vasprintf
                 __asprintf_chk __vasprintf_chk mmap64 munmap pthread_create pthread_join json_loads
                 realpath __realpath_chk)
      target_link_options(${name} PRIVATE LINKER:--wrap=${call})
    endforeach()
  endforeach()
endif()
