# Defines gridloom::gridloom for C and C++, gridloom::dtfft and, if they were installed, gridloom::fortran,
# gridloom::fftw and gridloom::gslib.
if(NOT TARGET gridloom::gridloom)
  get_filename_component(_gridloom "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(gridloom::gridloom SHARED IMPORTED)
  set_target_properties(gridloom::gridloom PROPERTIES
    IMPORTED_LOCATION "${_gridloom}/lib/libgridloom.so.0"
    IMPORTED_SONAME libgridloom.so.0
    INTERFACE_INCLUDE_DIRECTORIES "${_gridloom}/include"
    # gridloom.hpp needs C++17. A project without C++ has no compiler that CMake could ask.
    INTERFACE_COMPILE_FEATURES "$<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_17>")
  if(EXISTS "${_gridloom}/lib/libgridloom_fortran.a")
    add_library(gridloom::fortran STATIC IMPORTED)
    set_target_properties(gridloom::fortran PROPERTIES
      IMPORTED_LOCATION "${_gridloom}/lib/libgridloom_fortran.a"
      INTERFACE_INCLUDE_DIRECTORIES "${_gridloom}/include/gridloom"
      INTERFACE_LINK_LIBRARIES gridloom::gridloom)
  endif()
  add_library(gridloom::dtfft INTERFACE IMPORTED)
  if(EXISTS "${_gridloom}/lib/libgridloom_dtfft.a")
    target_include_directories(gridloom::dtfft INTERFACE "${_gridloom}/include/gridloom")
    target_link_libraries(gridloom::dtfft INTERFACE "${_gridloom}/lib/libgridloom_dtfft.a")
  endif()
  target_link_libraries(gridloom::dtfft INTERFACE gridloom::gridloom)
  if(EXISTS "${_gridloom}/lib/libgridloom_fftw.so")
    add_library(gridloom::fftw SHARED IMPORTED)
    set_target_properties(gridloom::fftw PROPERTIES IMPORTED_LOCATION "${_gridloom}/lib/libgridloom_fftw.so")
  endif()
  if(EXISTS "${_gridloom}/lib/libgridloom_gslib.a")
    add_library(gridloom::gslib STATIC IMPORTED)
    set_target_properties(gridloom::gslib PROPERTIES
      IMPORTED_LOCATION "${_gridloom}/lib/libgridloom_gslib.a"
      INTERFACE_LINK_OPTIONS "LINKER:-u,gridloom_gslib_check_order"
      INTERFACE_LINK_LIBRARIES gridloom::gridloom)
  endif()
  unset(_gridloom)
endif()
