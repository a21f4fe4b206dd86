//! Names the shared library after its ABI, which stays at 0 for as long as old programs keep working.

fn main() {
    match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("macos") => println!("cargo::rustc-cdylib-link-arg=-Wl,-install_name,@rpath/libritenta.0.dylib"),
        Ok("windows") => {}
        _ => println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libritenta.so.0"),
    }
    println!("cargo::rerun-if-changed=build.rs");
}
