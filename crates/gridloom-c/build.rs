//! Names the shared library libgridloom. Cargo cannot, since the Rust crate has that name.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libgridloom.so.0");
}
