//! Names the shared library after its ABI. The number rises when programs must be rebuilt.

fn main() {
    match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("macos") => println!("cargo::rustc-cdylib-link-arg=-Wl,-install_name,@rpath/libritenta.2.dylib"),
        Ok("windows") => {}
        _ => println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libritenta.so.2"),
    }
    println!("cargo::rerun-if-changed=build.rs");
}
