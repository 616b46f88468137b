# Sourced by scripts/install-c: installs dtFFT's Fortran module if there is a compiler. libgridloom has its C interface.
describe "$prefix/lib/pkgconfig" "$crate/gridloom-dtfft.pc"
if [ -n "$fortran" ]; then
  fortran_library gridloom_dtfft "$crate"/fortran/{constants.F90,{names,errors,config,queries}.f90} \
    "$crate"/fortran/{memory.F90,runs.f90,create.F90,dtfft.f90,descriptors.c}
else
  # C needs only gridloom's own flags.
  sed -i '/^Requires:/q' "$prefix/lib/pkgconfig/gridloom-dtfft.pc"
fi
