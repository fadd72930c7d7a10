# The formats whose libraries run in a child process: see src/io/storage/shim.h.

leave_out("/storage/shim_main[.]c$|/formats/[a-z]+/shim[.]c$")

# Builds the program from src/io/formats/<format>/<source> and embeds it in the library.
function(add_shim format library source)
  set(shim voxmill-${format}-shim)
  add_executable(${shim} src/io/formats/${format}/${source} src/io/storage/shim_main.c)
  target_include_directories(${shim} PRIVATE src)
  target_link_libraries(${shim} PRIVATE ${ARGN})
  # A sanitizer's shadow memory does not fit under the shim's limit on its address space.
  target_compile_options(${shim} PRIVATE -fno-sanitize=all)
  target_link_options(${shim} PRIVATE -fno-sanitize=all -s)
  set(program ${PROJECT_BINARY_DIR}/${shim})
  set(embedding ${PROJECT_BINARY_DIR}/${format}_shim.c)
  configure_file(cmake/shim.c.in ${embedding} @ONLY)
  set_source_files_properties(${embedding} PROPERTIES OBJECT_DEPENDS ${program})
  target_sources(voxmill_objects PRIVATE ${embedding})
  add_dependencies(voxmill_objects ${shim})
  string(TOUPPER ${format} name)
  target_compile_definitions(voxmill_internal INTERFACE VXM_HAVE_${name})
endfunction()

option(VOXMILL_FITS "Build with FITS if its library is found (libcfitsio-dev)" ON)
pkg_check_modules(CFITSIO QUIET IMPORTED_TARGET cfitsio)
if(VOXMILL_FITS AND CFITSIO_FOUND)
  add_shim(fits cfitsio shim.c PkgConfig::CFITSIO)
else()
  report_missing(FITS "it needs libcfitsio-dev")
  leave_out("/formats/fits/")
endif()

# Debian's GDCMConfig.cmake refers to programs and bindings that libgdcm-dev does not install.
option(VOXMILL_DICOM "Build with DICOM if its library is found (libgdcm-dev)" ON)
find_path(GDCM_INCLUDE gdcmReader.h PATH_SUFFIXES gdcm-3.2 gdcm-3.1 gdcm-3.0)
foreach(part MSFF DSED Common)
  find_library(GDCM_${part} gdcm${part})
endforeach()
if(VOXMILL_DICOM AND GDCM_INCLUDE AND GDCM_MSFF)
  add_shim(dicom GDCM shim.cpp ${GDCM_MSFF} ${GDCM_DSED} ${GDCM_Common})
  # GDCM's templates copy no bytes from a null pointer.
  target_compile_options(voxmill-dicom-shim PRIVATE -Wno-nonnull)
  target_include_directories(voxmill-dicom-shim SYSTEM PRIVATE ${GDCM_INCLUDE})
else()
  report_missing(DICOM "it needs libgdcm-dev")
  leave_out("/formats/dicom/")
endif()
