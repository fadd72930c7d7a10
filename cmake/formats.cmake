# The libraries behind the file formats. A build without one says what to install when it meets
# such a file.
option(VOXMILL_TIFF "Read and write TIFF if libtiff is found" ON)
option(VOXMILL_PNG "Write plots as PNG if libpng is found" ON)

# What a program that links the static library needs too, by pkg-config's names.
set(private_packages "")

if(VOXMILL_TIFF AND JANSSON_FOUND)
  pkg_check_modules(LIBTIFF IMPORTED_TARGET libtiff-4>=4.1)
endif()
if(VOXMILL_TIFF AND JANSSON_FOUND AND LIBTIFF_FOUND)
  target_link_libraries(voxmill_internal INTERFACE PkgConfig::LIBTIFF PkgConfig::JANSSON)
  target_compile_definitions(voxmill_internal INTERFACE VXM_HAVE_TIFF)
  list(APPEND private_packages libtiff-4 jansson)
else()
  message(STATUS "Building without TIFF: it needs libtiff-dev, libjansson-dev and pkg-config")
  leave_out("/src/io/tiff/[^/]+$")
endif()

if(VOXMILL_PNG AND PKG_CONFIG_FOUND)
  pkg_check_modules(LIBPNG IMPORTED_TARGET libpng>=1.6.22)
endif()
if(VOXMILL_PNG AND LIBPNG_FOUND)
  target_link_libraries(voxmill_internal INTERFACE PkgConfig::LIBPNG)
  target_compile_definitions(voxmill_internal INTERFACE VXM_HAVE_PNG)
  list(APPEND private_packages libpng)
else()
  message(STATUS "Building without PNG: it needs libpng-dev and pkg-config")
  leave_out("/src/io/tables/(png|raster)\\.c$")
endif()
