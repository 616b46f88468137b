//! The library is installed as libgridloom, a name that the Rust crate has taken here.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libgridloom.so.0");
}
