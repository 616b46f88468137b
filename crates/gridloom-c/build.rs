//! Names the shared library libgridloom. Cargo cannot, since the Rust crate has that name.

fn main() {
    // Cargo would pass a `cdylib` argument on to the Python module. MPI calls back into the library as
    // it finalizes, even after a `dlclose`.
    println!("cargo::rustc-link-arg=-Wl,-soname,libgridloom.so.0,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
