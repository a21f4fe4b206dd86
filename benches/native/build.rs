//! Compiles the C side against the shared library in `RITENTA_PREFIX`, which `cargo xtask bench native` sets.

fn main() {
    cc::Build::new()
        .file("src/decide.c")
        .include("../../bindings-c/include")
        .warnings_into_errors(true)
        .compile("decide");
    if let Ok(prefix) = std::env::var("RITENTA_PREFIX") {
        println!("cargo::rustc-link-search={prefix}/lib\ncargo::rustc-link-lib=dylib=ritenta");
        println!("cargo::rustc-link-arg=-Wl,-rpath,{prefix}/lib");
    }
    println!("cargo::rerun-if-env-changed=RITENTA_PREFIX\ncargo::rerun-if-changed=src/decide.c");
}
