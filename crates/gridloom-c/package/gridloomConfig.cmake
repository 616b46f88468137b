# Defines gridloom::gridloom for C and C++, gridloom::dtfft and, if they were installed or can be compiled,
# gridloom::fortran, gridloom::gslib and gridloom::fftw.

# Defines gridloom::PART for a static library, if there is one. The wheel has such parts as source. They are compiled
# with the project's compilers, and only if a target links them.
function(_gridloom_static_part prefix part has_compiler)
  set(installer "${prefix}/share/gridloom/scripts/install-c")
  set(place "${prefix}")
  if(EXISTS "${installer}" AND has_compiler)
    set(place "${CMAKE_BINARY_DIR}/gridloom-${gridloom_VERSION}-parts/${part}")
  elseif(NOT EXISTS "${prefix}/lib/libgridloom_${part}.a")
    return()
  endif()
  set(library "${place}/lib/libgridloom_${part}.a")
  add_library(gridloom::${part} STATIC IMPORTED)
  set_target_properties(gridloom::${part} PROPERTIES
    IMPORTED_LOCATION "${library}"
    INTERFACE_LINK_LIBRARIES gridloom::gridloom)
  if(NOT part STREQUAL "gslib")
    target_include_directories(gridloom::${part} INTERFACE "${place}/include/gridloom")
  endif()
  if(place STREQUAL prefix)
    return()
  endif()

  # Another folder of the project may have found the package before.
  if(NOT TARGET gridloom_compile_${part})
    set(variables "FC=${CMAKE_Fortran_COMPILER}" "FFLAGS=-O2 ${CMAKE_Fortran_FLAGS}")
    foreach(name CFI_CC GSLIB_FLAGS)
      if(DEFINED ${name})
        list(APPEND variables "${name}=${${name}}")
      endif()
    endforeach()
    if(CMAKE_C_COMPILER_LOADED)
      list(APPEND variables "CC=${CMAKE_C_COMPILER}")
    endif()
    file(MAKE_DIRECTORY "${place}/include/gridloom")
    add_custom_command(OUTPUT "${library}"
      COMMAND env ${variables} bash "${installer}" --only ${part} "${place}"
      DEPENDS "${installer}"
      VERBATIM)
    add_custom_target(gridloom_compile_${part} DEPENDS "${library}")
  endif()
  add_dependencies(gridloom::${part} gridloom_compile_${part})
endfunction()

if(NOT TARGET gridloom::gridloom)
  get_filename_component(_gridloom "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(gridloom::gridloom SHARED IMPORTED)
  set_target_properties(gridloom::gridloom PROPERTIES
    IMPORTED_LOCATION "${_gridloom}/lib/libgridloom.so.0"
    IMPORTED_SONAME libgridloom.so.0
    INTERFACE_INCLUDE_DIRECTORIES "${_gridloom}/include"
    # gridloom.hpp needs C++17. A project without C++ has no compiler that CMake could ask.
    INTERFACE_COMPILE_FEATURES "$<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_17>")
  _gridloom_static_part("${_gridloom}" fortran "${CMAKE_Fortran_COMPILER_LOADED}")
  _gridloom_static_part("${_gridloom}" dtfft "${CMAKE_Fortran_COMPILER_LOADED}")
  if(NOT TARGET gridloom::dtfft)
    # libgridloom has dtFFT's C interface.
    add_library(gridloom::dtfft INTERFACE IMPORTED)
    target_link_libraries(gridloom::dtfft INTERFACE gridloom::gridloom)
  endif()
  _gridloom_static_part("${_gridloom}" gslib TRUE)
  if(TARGET gridloom::gslib)
    target_link_options(gridloom::gslib INTERFACE "LINKER:-u,gridloom_gslib_check_order")
  endif()
  if(EXISTS "${_gridloom}/lib/libgridloom_fftw.so")
    add_library(gridloom::fftw SHARED IMPORTED)
    set_target_properties(gridloom::fftw PROPERTIES IMPORTED_LOCATION "${_gridloom}/lib/libgridloom_fftw.so")
  endif()
  unset(_gridloom)
endif()
