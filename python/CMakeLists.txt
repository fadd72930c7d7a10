# Assembles the package in the build folder, where PYTHONPATH=build/python imports it.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
set(package ${CMAKE_CURRENT_BINARY_DIR}/voxmill)

file(GLOB core_sources CONFIGURE_DEPENDS core/*.c)
Python_add_library(voxmill_core MODULE ${core_sources})
target_compile_definitions(voxmill_core PRIVATE Py_LIMITED_API=0x030B0000)
target_link_libraries(voxmill_core PRIVATE ${linked_library})
# Keeps this copy of the library apart from any other in the process.
target_link_options(voxmill_core PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(voxmill_core PROPERTIES OUTPUT_NAME _core SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${package})

file(GLOB written CONFIGURE_DEPENDS voxmill/*.py voxmill/*.pyi voxmill/py.typed)
file(GLOB readers CONFIGURE_DEPENDS voxmill/readers/*.py)
file(GLOB napari CONFIGURE_DEPENDS voxmill/napari/*.py voxmill/napari/*.yaml)
set(generated _functions.py _functions.pyi _methods.py _methods.pyi)
list(TRANSFORM generated PREPEND ${package}/)
add_custom_command(OUTPUT ${generated} DEPENDS voxmill_core generate.py ${written} ${readers} ${napari}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${package}/readers ${package}/napari
  COMMAND ${CMAKE_COMMAND} -E copy ${napari} ${package}/napari
  COMMAND ${CMAKE_COMMAND} -E copy ${readers} ${package}/readers
  COMMAND ${CMAKE_COMMAND} -E copy ${written} ${package}
  COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/generate.py $<TARGET_FILE:voxmill_core>)
add_custom_target(voxmill_python ALL DEPENDS ${generated})

if(SKBUILD)
  set_target_properties(voxmill voxmill_core PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS voxmill voxmill_core voxmill_shared DESTINATION voxmill)
  install(FILES ${generated} DESTINATION voxmill)
  install(FILES _voxmill_command.py DESTINATION .)
else()
  # What pip makes of pyproject.toml: the plug-ins' entry points, and their program beside voxmill.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ../pyproject.toml)
  file(STRINGS ../pyproject.toml plugins REGEX ":read\"$")
  list(JOIN plugins "\n" plugins)
  string(REPLACE "\"" "" plugins "${plugins}")
  set(about ${CMAKE_CURRENT_BINARY_DIR}/voxmill.dist-info)
  file(WRITE ${about}/METADATA "Name: voxmill\nVersion: ${PROJECT_VERSION}\n")
  file(WRITE ${about}/entry_points.txt "[voxmill.readers]\n${plugins}\n"
             "[napari.manifest]\nvoxmill = voxmill.napari:napari.yaml\n")
  configure_file(voxmill-readers.in ${PROJECT_BINARY_DIR}/voxmill-readers @ONLY)
endif()
