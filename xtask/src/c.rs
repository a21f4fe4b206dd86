//! Building, testing and measuring the C library.

mod archive;
mod checks;
mod constants;
mod example;
mod header;
mod install;
mod platforms;
mod vectors;

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

pub use archive::{dist, tree};
pub use header::generate;

use crate::tools::{debian, root};

pub const CHECKS: &[crate::tools::Part] = &[("c-lint", checks::lint), ("c-unit", checks::unit)];
pub const TESTS: &[crate::tools::Part] = &[
    ("c-lint", checks::lint),
    ("c", checks::hosted),
    ("c-threads", checks::threads),
    ("c-bare", checks::bare),
    ("c-example", example::multi),
    ("c-docs", checks::docs),
];
pub const SLOW: &[crate::tools::Part] = &[
    ("c-install", install::from_the_archive),
    ("c-git", install::from_git),
    ("c-hosts", install::on_other_hosts),
    ("c-cortex-m", platforms::cortex_m),
    ("c-arm64", platforms::arm64),
    ("c-windows", platforms::windows),
];

/// Compiles a C or C++ file against the built archive's static library.
pub fn program(sh: &Shell, source: &str) -> Result<PathBuf> {
    program_with(sh, source, &[])
}

/// [`program`], with more flags and libraries.
pub fn program_with(sh: &Shell, source: &str, more: &[&str]) -> Result<PathBuf> {
    let library = archive::tree()?.join("lib/libritenta.a");
    compile(sh, source, &[&[&*library.to_string_lossy()], more, &["-lpthread", "-ldl", "-lm"]].concat())
}

/// The compiler for this file, held to its oldest supported standard and to every usual warning.
fn compiler<'a>(sh: &'a Shell, source: &str) -> xshell::Cmd<'a> {
    compiler_among(sh, ["cc", "c++"], source)
}

/// [`compiler`], given the names of the compilers for C and for C++.
fn compiler_among<'a>(sh: &'a Shell, [c, cpp]: [&str; 2], source: &str) -> xshell::Cmd<'a> {
    let (compiler, standard) = if source.ends_with(".cpp") { (cpp, "c++17") } else { (c, "c99") };
    cmd!(sh, "{compiler} -std={standard} -Wall -Wextra -Wpedantic -Wconversion -Werror -O2 -g {source}")
        .quiet()
}

fn compile(sh: &Shell, source: &str, flags: &[&str]) -> Result<PathBuf> {
    let name = std::path::Path::new(source).file_stem().context("a source file has a name")?;
    let output = sh.create_dir(root().join("target/c"))?.join(name);
    compiler(sh, source)
        .arg("-I")
        .arg(archive::tree()?.join("include"))
        .args(flags)
        .arg("-o")
        .arg(&output)
        .run()?;
    Ok(output)
}

pub fn demo(sh: &Shell, gemini_urls: &[String]) -> Result<()> {
    debian(sh, &["libcurl4-openssl-dev"])?;
    let example = program_with(sh, "examples/c/gemini.c", &["-lcurl"])?;
    crate::tools::run_example(sh, &example, gemini_urls)
}

pub fn bench(sh: &Shell) -> Result<()> {
    checks::bare_size(sh)?;
    let tree = archive::tree()?;
    let bench = cmd!(sh, "cargo run --release --quiet --manifest-path benches/native/Cargo.toml");
    Ok(bench.env("RITENTA_PREFIX", tree).env("CARGO_TARGET_DIR", root().join("target/native-bench")).run()?)
}
