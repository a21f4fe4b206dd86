//! The checks of the C library. They need a GNU toolchain.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::{archive, compile, header, program, program_with, vectors};
use crate::ceilings;
use crate::faults::Faults;
use crate::tools::{debian, filter};

const SANITIZERS: [&str; 2] = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"];
const THREAD_SANITIZER: &str = "-fsanitize=thread";
/// A later flag takes the place of the oldest supported standard.
const CPP20: &str = "-std=c++20";
const NESTING: &str = "bindings-c/tests/nesting.cpp";
const SHARING: &str = "bindings-c/tests/sharing.cpp";
const TYPES: &str = "bindings-c/tests/types.cpp";
const TOUR: &str = "bindings-c/tests/tour.c";
const CURL: [&str; 2] = ["bindings-c/tests/curl.c", "bindings-c/tests/perform.cpp"];
const RESULTS: &str = "bindings-c/tests/results.cpp";
const UNIT_TESTS: &[&str] = &[
    "bindings-c/tests/vectors.c",
    "bindings-c/tests/scenarios.c",
    "bindings-c/tests/call.c",
    "bindings-c/tests/misuse.c",
    "bindings-c/tests/receiver.c",
    "bindings-c/tests/retry.cpp",
    "bindings-c/tests/scenarios.cpp",
    "bindings-c/tests/layers.cpp",
    SHARING,
    NESTING,
    TYPES,
    RESULTS,
    TOUR,
];

pub fn lint(sh: &Shell) -> Result<()> {
    debian(sh, &["clang-format"])?;
    header::check(sh)?;
    let sources =
        cmd!(sh, "git ls-files *.c *.cpp *.h *.hpp :(exclude,glob)bindings-c/include/ritenta/*.h").read()?;
    cmd!(sh, "clang-format --dry-run --Werror").args(sources.lines()).quiet().run()?;
    Ok(cmd!(sh, "cargo clippy --quiet -p ritenta-c --no-default-features --profile bare -- -D warnings")
        .run()?)
}

/// The programs that need no server. A filter picks them by their file's name.
pub fn unit(sh: &Shell) -> Result<()> {
    debian(sh, &["libboost-dev"])?;
    let (wanted, data) = (filter(sh).unwrap_or_default(), vectors::write(sh)?);
    for source in UNIT_TESTS.iter().filter(|source| source.contains(&wanted)) {
        let own: &[&str] = match *source {
            RESULTS => &["-fno-exceptions", "-fno-rtti"],
            NESTING | TYPES => &[CPP20],
            _ => &[],
        };
        // With the sanitizers on, optimising takes far longer than the tests do.
        let test = program_with(sh, source, &[&SANITIZERS[..], own, &["-O0", &data]].concat())?;
        cmd!(sh, "{test}").run()?;
    }
    Ok(())
}

/// The programs that use threads, and the example for Boost.Asio, under the thread sanitizer.
pub fn threads(sh: &Shell) -> Result<()> {
    debian(sh, &["libboost-dev"])?;
    for source in [SHARING, NESTING, "examples/c/asio.cpp"] {
        let test = program_with(sh, source, &[THREAD_SANITIZER, CPP20, "-O0", "-Wno-tsan"])?;
        // The sanitizer of GCC 12 cannot start under the address randomisation of newer kernels.
        cmd!(sh, "setarch --addr-no-randomize {test}").run()?;
    }
    Ok(())
}

pub fn hosted(sh: &Shell) -> Result<()> {
    unit(sh)?;
    debian(sh, &["libcurl4-openssl-dev", "libjansson-dev"])?;
    let faults = Faults::start()?;
    for source in CURL {
        let test = program_with(sh, source, &[&SANITIZERS[..], &["-O0", "-ljansson", "-lcurl"]].concat())?;
        cmd!(sh, "{test}").arg(&faults.url).run()?;
    }

    let lib = archive::tree()?.join("lib");
    let tour = compile(sh, TOUR, &[&format!("-L{}", lib.display()), "-lritenta"])?;
    cmd!(sh, "{tour}").env("LD_LIBRARY_PATH", &lib).run()?;
    let exported =
        cmd!(sh, "nm --dynamic --defined-only --format=just-symbols {lib}/libritenta.so").read()?;
    let code = cmd!(sh, "cc -E -P bindings-c/include/ritenta.h").read()?;
    let declared = code.lines().filter_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next());
    let declared: BTreeSet<&str> = declared.filter(|name| name.starts_with("ritenta_")).collect();
    ensure!(declared == exported.lines().collect(), "the library's symbols are not those of its header");
    let global =
        cmd!(sh, "nm --extern-only --defined-only --format=just-symbols {lib}/libritenta.a").read()?;
    ensure!(declared == global.lines().collect(), "the static library's symbols are not those of its header");
    Ok(())
}

pub fn bare(sh: &Shell) -> Result<()> {
    let library = archive::tree()?.join("lib/libritenta_bare.a").display().to_string();
    // Keeping every function of the ABI makes a panic in any of them a link error.
    let symbols =
        cmd!(sh, "nm --defined-only --extern-only --format=just-symbols {library}").ignore_stderr().read()?;
    let kept: Vec<&str> = symbols.lines().filter(|name| name.starts_with("ritenta_")).collect();
    ensure!(kept.contains(&"ritenta_run_next"), "the bare library has no functions");
    let keep = format!("-Wl,--gc-sections,-u,{}", kept.join(",-u,"));
    let test = compile(sh, TOUR, &["-DRITENTA_BARE", &keep, &library])?;
    cmd!(sh, "{test}").run()?;

    let needed = cmd!(sh, "nm --undefined-only {test}").read()?;
    ensure!(!needed.contains("alloc"), "the bare build uses the heap:\n{needed}");
    bare_size(sh)
}

/// Checks what building a policy and driving a run add to an empty program.
pub fn bare_size(sh: &Shell) -> Result<()> {
    let library = archive::tree()?.join("lib/libritenta_bare.a").display().to_string();
    let sizes = |source: &str| -> Result<[u64; 2]> {
        let program = compile(sh, source, &["-DRITENTA_BARE", "-no-pie", "-Wl,--gc-sections", &library])?;
        cmd!(sh, "{program}").quiet().run()?;
        let sections = cmd!(sh, "size -A {program}").read()?;
        let size = |name: &str| {
            sections.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
        };
        let constants: u64 = [".rodata ", ".data.rel.ro "].into_iter().filter_map(size).sum();
        Ok([size(".text ").context("size gave no .text")?, constants])
    };
    sh.write_file("target/c/empty.c", "int main(void) { return 0; }\n")?;
    let (deciding, empty) = (sizes("bindings-c/tests/deciding.c")?, sizes("target/c/empty.c")?);
    ceilings::check(sh, "x86-64: code for a policy and a run", deciding[0] - empty[0])?;
    ceilings::check(sh, "x86-64: constants for a policy and a run", deciding[1] - empty[1])
}

/// Each C and C++ block of the docs is a whole program, which must succeed.
pub fn docs(sh: &Shell) -> Result<()> {
    let mut count = 0;
    for language in ["c", "cpp"] {
        for (page, code) in crate::snippets::blocks(sh, language)? {
            let source = format!("target/c/snippet.{language}");
            sh.write_file(&source, code)?;
            let ran = program(sh, &source)
                .and_then(|snippet| Ok(cmd!(sh, "{snippet}").quiet().ignore_stdout().run()?));
            ran.with_context(|| format!("a {language} block of {page}"))?;
            count += 1;
        }
    }
    println!("{count} passed, 0 failed");
    Ok(())
}
