//! Names the shared library libgridloom. Cargo cannot, since the Rust crate has that name.

fn main() {
    // MPI calls back into the library as it finalizes, even after a `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libgridloom.so.0,-z,nodelete");
}
