# A kernel file is built at both precisions and, on the CPU, for every instruction set, unless it
# has a line such as "/* Build only for: 64 bits. */" or "/* Build only for: 32 bits, baseline. */".
# Code that picks a variant that was not built then fails to link.
#
# Sets `precisions` and `instruction_sets` to those of `source`.
function(read_variants source)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(STRINGS ${source} line REGEX "^/\\* Build only for:")
  string(REGEX MATCHALL "(32|64) bits" precisions "${line}")
  list(TRANSFORM precisions REPLACE " bits" "")
  string(REGEX MATCHALL "baseline|avx2|avx512" instruction_sets "${line}")
  if(line AND NOT precisions AND NOT instruction_sets)
    message(FATAL_ERROR "${source}: '${line}' names none of 32 bits, 64 bits, baseline, avx2, avx512")
  endif()
  if(NOT precisions)
    set(precisions 32 64)
  endif()
  if(NOT instruction_sets)
    set(instruction_sets baseline avx2 avx512)
  endif()
  set(precisions ${precisions} PARENT_SCOPE)
  set(instruction_sets ${instruction_sets} PARENT_SCOPE)
endfunction()
