# Sourced by scripts/install-c: installs libgridloom_gslib.a, with the names and the integers that the macros in
# $GSLIB_FLAGS choose. The default is Nek5000's choice.
read -ra gslib_cc <<<"${CC:-cc}"
if command -v "${gslib_cc[0]}" >/dev/null; then
  read -ra gslib_flags <<<"${GSLIB_FLAGS--DGSLIB_PREFIX=gslib_ -DGSLIB_FPREFIX=fgslib_ -DGSLIB_UNDERSCORE -DGSLIB_USE_GLOBAL_LONG_LONG}"
  (
    build=$(mktemp -d)
    trap 'rm -rf "$build"' EXIT
    "${gslib_cc[@]}" -O2 -fPIC "${gslib_flags[@]}" -c "$crate/src/names.c" -o "$build/gridloom_gslib.o"
    ar rcs "$build/libgridloom_gslib.a" "$build/gridloom_gslib.o"
    install -m 644 "$build/libgridloom_gslib.a" "$prefix/lib"
  )
  describe "$prefix/lib/pkgconfig" "$crate/gridloom-gslib.pc"
else
  echo "== gslib's interface is not installed, since there is no ${gslib_cc[0]}; set CC to your compiler"
fi
