# The libraries behind the file formats. A build without one says what to install when it meets
# such a file.

# What a program that links the static library needs too, by pkg-config's names.
set(private_packages jansson zlib expat)
pkg_check_modules(BASICS REQUIRED IMPORTED_TARGET ${private_packages} libcurl)
# Under --static, libcurl's module names libraries whose development files it does not install.
pkg_check_modules(CURL REQUIRED QUIET libcurl)
list(JOIN CURL_LDFLAGS " " private_libraries)
target_link_libraries(voxmill_internal INTERFACE PkgConfig::BASICS)

# Links pkg-config's modules and defines VXM_HAVE_<name> if all are found. Otherwise leaves out the
# sources that match the pattern, if there is one.
macro(optional_part name modules debian_names pattern)
  option(VOXMILL_${name} "Build with ${name} if its libraries are found (${debian_names})" ON)
  if(VOXMILL_${name})
    pkg_check_modules(FOR_${name} QUIET IMPORTED_TARGET ${modules})
  endif()
  if(VOXMILL_${name} AND FOR_${name}_FOUND)
    set(with_${name} ON)
    target_link_libraries(voxmill_internal INTERFACE PkgConfig::FOR_${name})
    target_compile_definitions(voxmill_internal INTERFACE VXM_HAVE_${name})
    string(REGEX REPLACE ">=[0-9.]+" "" unversioned "${modules}")
    list(APPEND private_packages ${unversioned})
  else()
    report_missing(${name} "it needs ${debian_names}")
    if(NOT "${pattern}" STREQUAL "")
      leave_out("${pattern}")
    endif()
  endif()
endmacro()

optional_part(TIFF "libtiff-4>=4.5" libtiff-dev "/formats/tiff/")
optional_part(HDF5 "hdf5>=1.10.7" libhdf5-dev "/formats/(hdf5/|bdv/open)")
optional_part(PNG "libpng>=1.6.22" libpng-dev "/formats/png/")
optional_part(CAIRO "cairo-png;libpng" libcairo2-dev "/tables/png[.]c$")
optional_part(DEFLATE libdeflate libdeflate-dev "")
optional_part(ZSTD libzstd libzstd-dev "")
optional_part(LZ4 liblz4 liblz4-dev "")
optional_part(LZF liblzf liblzf-dev "")
optional_part(BLOSC "blosc>=1.16" libblosc-dev "")

# nifti_clib has no pkg-config module.
option(VOXMILL_NIFTI "Build with NIFTI if its libraries are found (libnifti2-dev)" ON)
find_path(NIFTI_INCLUDE nifti2_io.h PATH_SUFFIXES nifti)
find_library(NIFTI_LIBRARY nifti2)
if(VOXMILL_NIFTI AND NIFTI_INCLUDE AND NIFTI_LIBRARY)
  target_include_directories(voxmill_internal SYSTEM INTERFACE ${NIFTI_INCLUDE})
  target_link_libraries(voxmill_internal INTERFACE ${NIFTI_LIBRARY})
  target_compile_definitions(voxmill_internal INTERFACE VXM_HAVE_NIFTI)
  string(APPEND private_libraries " ${NIFTI_LIBRARY}")
else()
  report_missing(NIFTI "it needs libnifti2-dev")
  leave_out("/formats/nifti/")
endif()

list(REMOVE_DUPLICATES private_packages)
