//! Gives the library its name, so that a program that links it does not record its path.

fn main() {
    // Cargo would pass a `cdylib` argument on to the Python module. MPI calls back after a `dlclose`.
    println!("cargo::rustc-link-arg=-Wl,-soname,libgridloom_fftw.so,-z,nodelete");
}
