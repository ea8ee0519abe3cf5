//! Names the shared library, and keeps it loaded.

fn main() {
    // The number changes only if the ABI breaks. `install` has it too.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libnetio_c.so.0");
    // libfabric's imports and the threads' destructors point into us, so `dlclose` must not unmap.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
