//! Gives the library its name, so that a program that links it does not record its path.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libgridloom_fftw.so");
}
