# Builds the C, C++ and Fortran examples against an installed gridloom. See docs/c.md.
cmake_minimum_required(VERSION 3.16)
project(gridloom_examples C CXX Fortran)

find_package(MPI REQUIRED)
find_package(gridloom 0.1 REQUIRED)

add_executable(poisson poisson.c)
target_link_libraries(poisson gridloom::gridloom MPI::MPI_C m)

add_executable(diffusion diffusion.cpp)
target_link_libraries(diffusion gridloom::gridloom MPI::MPI_CXX)

add_executable(pressure pressure.f90)
target_link_libraries(pressure gridloom::fortran MPI::MPI_Fortran)

add_executable(pencils pencils.f90)
target_link_libraries(pencils gridloom::fortran MPI::MPI_Fortran)
