# Sourced by scripts/install-c: installs libgridloom_fftw if it lies beside libgridloom.
fftw=$(dirname "$library")/libgridloom_fftw.so
if [ -e "$fftw" ]; then
  install -t "$prefix/lib" "$fftw"
  describe "$prefix/lib/pkgconfig" "$crate/gridloom-fftw.pc"
fi
