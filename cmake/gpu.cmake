# Embeds every *.cl at each of its precisions: as source for OpenCL and, with nvcc, as a fatbin for CUDA.
option(VOXMILL_OPENCL "Build the OpenCL back end if its headers are found" ON)
find_path(OPENCL_INCLUDE_DIR CL/cl.h HINTS /usr/local/cuda/include)
if(VOXMILL_OPENCL AND OPENCL_INCLUDE_DIR)
  target_include_directories(voxmill_objects SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
  target_compile_definitions(voxmill_objects PRIVATE VXM_HAVE_OPENCL)
else()
  report_missing(OpenCL "it needs opencl-c-headers")
  leave_out("/src/device/opencl(_build|_contexts|_driver)?\\.c$")
endif()

include(cmake/cuda.cmake)

file(GLOB_RECURSE gpu_sources CONFIGURE_DEPENDS src/*.cl)
set(folder ${CMAKE_BINARY_DIR}/kernels)
file(MAKE_DIRECTORY ${folder})
foreach(gpu_source IN LISTS gpu_sources)
  get_filename_component(name ${gpu_source} NAME_WE)
  get_filename_component(beside ${gpu_source} DIRECTORY)
  file(GLOB gpu_headers CONFIGURE_DEPENDS src/kernel/*.h src/steps/fft/*.h src/steps/expr/ex*.h ${beside}/*.h)
  read_variants(${gpu_source})
  foreach(bits IN LISTS precisions)
    set(module ${name}_${bits})
    set(stem ${folder}/${module})
    add_custom_command(OUTPUT ${stem}.cl
      COMMAND ${CMAKE_COMMAND} -DSOURCE=${gpu_source} -DROOT=${PROJECT_SOURCE_DIR}/src
              -DGENERATED=${generated_root} -DBITS=${bits} -DOUTPUT=${stem}.cl -P ${PROJECT_SOURCE_DIR}/cmake/flatten.cmake
      DEPENDS ${gpu_source} ${gpu_headers} ${generated_headers} cmake/flatten.cmake VERBATIM)
    set(embedded ${stem}.cl)
    set(has_fatbin 0)
    if(cuda_version)
      add_custom_command(OUTPUT ${stem}.fatbin
        COMMAND ${NVCC} ${nvcc_flags} ${stem}.cl -o ${stem}.fatbin
        DEPENDS ${stem}.cl VERBATIM)
      list(APPEND embedded ${stem}.fatbin)
      set(has_fatbin 1)
    endif()
    configure_file(cmake/gpu_module.c.in ${stem}.c @ONLY)
    target_sources(voxmill_objects PRIVATE ${stem}.c ${embedded})
    set_source_files_properties(${stem}.c PROPERTIES OBJECT_DEPENDS "${embedded}")
  endforeach()
endforeach()
