# The libraries behind the file formats. A build without one says what to install when it meets
# such a file.
option(VOXMILL_TIFF "Read and write TIFF if libtiff is found" ON)

target_link_libraries(voxmill_internal INTERFACE PkgConfig::JANSSON)

if(VOXMILL_TIFF)
  pkg_check_modules(LIBTIFF IMPORTED_TARGET libtiff-4>=4.1)
endif()
if(VOXMILL_TIFF AND LIBTIFF_FOUND)
  target_link_libraries(voxmill_internal INTERFACE PkgConfig::LIBTIFF)
  target_compile_definitions(voxmill_internal INTERFACE VXM_HAVE_TIFF)
else()
  message(STATUS "Building without TIFF: it needs libtiff-dev (Debian, Ubuntu) or libtiff-devel")
  get_target_property(kept_sources voxmill_objects SOURCES)
  list(FILTER kept_sources EXCLUDE REGEX "/src/io/tiff/[^/]+$")
  set_target_properties(voxmill_objects PROPERTIES SOURCES "${kept_sources}")
endif()
