# The wheel's libraries that conda-forge lacks, or has only for a newer libstdc++. Those of the
# shims are static, since a shim runs from memory and could not find a bundled library.
cmake_minimum_required(VERSION 3.24)
project(voxmill_wheel_libraries NONE)
include(ExternalProject)

# `archive` is the makers' release, as Debian keeps it. `licences` are files in it.
function(build_library name archive sha256 licences)
  list(TRANSFORM licences PREPEND <SOURCE_DIR>/)
  set(licence_file ${CMAKE_INSTALL_PREFIX}/licences/${name}.txt)
  file(MAKE_DIRECTORY ${CMAKE_INSTALL_PREFIX}/licences)
  ExternalProject_Add(${name}
    URL http://deb.debian.org/debian/pool/main/${archive}
        http://archive.debian.org/debian/pool/main/${archive}
    URL_HASH SHA256=${sha256}
    LOG_CONFIGURE ON LOG_BUILD ON LOG_INSTALL ON LOG_OUTPUT_ON_FAILURE ON
    CMAKE_ARGS -DCMAKE_INSTALL_PREFIX=${CMAKE_INSTALL_PREFIX} -DCMAKE_INSTALL_LIBDIR=lib
               -DCMAKE_PREFIX_PATH=${CMAKE_INSTALL_PREFIX} -DCMAKE_BUILD_TYPE=Release
               -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DCMAKE_POLICY_VERSION_MINIMUM=3.5
               -DBUILD_SHARED_LIBS=OFF -DBUILD_TESTING=OFF ${ARGN})
  ExternalProject_Add_Step(${name} licence DEPENDEES install
    COMMAND sh -c "cat \"$@\" >\"$0\"" ${licence_file} ${licences})
endfunction()

build_library(nifti_clib-3.0.1 n/nifticlib/nifticlib_3.0.1.orig.tar.gz
  868b611b5f8a3a73809436c9072db50db4975615905f0bd5fb7b1432e6d24b37 LICENSE
  -DNIFTI_BUILD_APPLICATIONS=OFF -DUSE_NIFTICDF_CODE=OFF -DNIFTI_BUILD_TESTING=OFF
  -DGIT_REPO_VERSION=3.0.1)

build_library(cfitsio-4.6.2 c/cfitsio/cfitsio_4.6.2.orig.tar.gz
  66fd078cc0bea896b0d44b120d46d6805421a5361d3a5ad84d9f397b1b5de2cb licenses/License.txt
  -DUSE_CURL=OFF -DTESTS=OFF -DUTILS=OFF)

build_library(lerc-4.0.0 l/lerc/lerc_4.0.0+ds.orig.tar.xz
  acf855502fd3b950ee78f0b67bc9e9b39316b3526fbf6d8b8b1a9482fb756723 "LICENSE;NOTICE"
  -DBUILD_SHARED_LIBS=ON)

set(gdcm_licences Copyright.txt Source/DataDictionary/COPYRIGHT.dicom3tools)
foreach(file charls/License.txt expat/COPYING jpeg/README jpeg/COPYRIGHT.dcmtk md5/COPYING
             openjpeg/LICENSE uuid/COPYING zlib/LICENSE)
  list(APPEND gdcm_licences Utilities/gdcm${file})
endforeach()
build_library(gdcm-3.0.24 g/gdcm/gdcm_3.0.24.orig.tar.xz
  9e76f70262b7fe019cd06001022b7aa53f4aa4a7e070f71d8e3b13fe99c36028 "${gdcm_licences}"
  -DGDCM_BUILD_DOCBOOK_MANPAGES=OFF)
