//! The checks of the C library. They need a GNU toolchain.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::{archive, compile, compiler, header, program, program_with, vectors};
use crate::ceilings;
use crate::faults::Faults;
use crate::tools::{copy_folder, debian, filter, root};

const SANITIZERS: [&str; 2] = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"];
const TOUR: &str = "bindings-c/tests/tour.c";
const CURL: &str = "bindings-c/tests/curl.c";
const RESULTS: &str = "bindings-c/tests/results.cpp";
const UNIT_TESTS: &[&str] = &[
    "bindings-c/tests/vectors.c",
    "bindings-c/tests/scenarios.c",
    "bindings-c/tests/call.c",
    "bindings-c/tests/misuse.c",
    "bindings-c/tests/receiver.c",
    "bindings-c/tests/retry.cpp",
    "bindings-c/tests/scenarios.cpp",
    "bindings-c/tests/sharing.cpp",
    RESULTS,
    TOUR,
];

pub fn lint(sh: &Shell) -> Result<()> {
    debian(sh, &["clang-format"])?;
    crate::generate::compare(sh, header::PATH, &header::text()?)?;
    let sources = cmd!(sh, "git ls-files *.c *.cpp *.h *.hpp :!*/ritenta.h").read()?;
    cmd!(sh, "clang-format --dry-run --Werror").args(sources.lines()).quiet().run()?;
    Ok(cmd!(sh, "cargo clippy --quiet -p ritenta-c --no-default-features --profile bare -- -D warnings")
        .run()?)
}

/// The programs that need no server. A filter picks them by their file's name.
pub fn unit(sh: &Shell) -> Result<()> {
    let (wanted, data) = (filter(sh).unwrap_or_default(), vectors::write(sh)?);
    for source in UNIT_TESTS.iter().filter(|source| source.contains(&wanted)) {
        let own: &[&str] = if *source == RESULTS { &["-fno-exceptions", "-fno-rtti"] } else { &[] };
        // With the sanitizers on, optimising takes far longer than the tests do.
        let test = program_with(sh, source, &[&SANITIZERS[..], own, &["-O0", &data]].concat())?;
        cmd!(sh, "{test}").run()?;
    }
    Ok(())
}

pub fn hosted(sh: &Shell) -> Result<()> {
    unit(sh)?;
    debian(sh, &["libcurl4-openssl-dev", "libjansson-dev"])?;
    let faults = Faults::start()?;
    let test = program_with(sh, CURL, &[&SANITIZERS[..], &["-ljansson", "-lcurl"]].concat())?;
    cmd!(sh, "{test}").arg(&faults.url).run()?;

    let lib = archive::tree(sh)?.join("lib");
    let tour = compile(sh, TOUR, &[&format!("-L{}", lib.display()), "-lritenta"])?;
    cmd!(sh, "{tour}").env("LD_LIBRARY_PATH", &lib).run()?;
    let exported =
        cmd!(sh, "nm --dynamic --defined-only --format=just-symbols {lib}/libritenta.so").read()?;
    let code = cmd!(sh, "cc -E -P").arg(header::PATH).read()?;
    let declared = code.lines().filter_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next());
    let declared: BTreeSet<&str> = declared.filter(|name| name.starts_with("ritenta_")).collect();
    ensure!(declared == exported.lines().collect(), "the library's symbols are not those of its header");
    Ok(())
}

pub fn bare(sh: &Shell) -> Result<()> {
    let library = archive::tree(sh)?.join("lib/libritenta_bare.a").display().to_string();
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
    let library = archive::tree(sh)?.join("lib/libritenta_bare.a").display().to_string();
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

/// Builds a user's programs outside the checkout, from an archive that was unpacked and then moved.
pub fn install(sh: &Shell) -> Result<()> {
    debian(sh, &["cmake", "make", "pkg-config"])?;
    let (archive, outside) = (archive::dist(sh)?, sh.create_temp_dir()?);
    sh.change_dir(outside.path());
    sh.create_dir("unpacked")?;
    let (consumer, prefix) = (root().join("tests/install/c"), outside.path().join("moved"));
    cmd!(sh, "tar -xzf {archive} -C unpacked --strip-components=1").run()?;
    std::fs::rename(outside.path().join("unpacked"), &prefix)?;
    copy_folder(sh, &consumer, &outside.path().join("consumer"))?;

    cmd!(sh, "cmake -S consumer -B cmake -DCMAKE_PREFIX_PATH={prefix}").ignore_stdout().run()?;
    cmd!(sh, "cmake --build cmake").ignore_stdout().run()?;
    sh.set_var("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig"));
    for (variable, file) in [("libdir", "libritenta.a"), ("includedir", "ritenta.h")] {
        let folder = cmd!(sh, "pkg-config --variable={variable} ritenta").read()?;
        ensure!(sh.path_exists(format!("{folder}/{file}")), "pkg-config's {variable} has no {file}");
    }
    let mut count = 0;
    for language in ["c", "cpp"] {
        for (library, query, link) in
            [("ritenta", None, "-Wl,-rpath,$ORIGIN/moved/lib"), ("static", Some("--static"), "-static")]
        {
            let (flags, name) = (
                cmd!(sh, "pkg-config --cflags --libs {query...} ritenta").read()?,
                format!("{language}-{library}"),
            );
            let source = format!("consumer/main.{language}");
            compiler(sh, &source)
                .args(flags.split_whitespace())
                .args([link, "-o", &name])
                .ignore_stderr()
                .run()?;
            for program in [outside.path().join(&name), outside.path().join("cmake").join(&name)] {
                let said = cmd!(sh, "{program}").read()?;
                ensure!(said == concat!(env!("CARGO_PKG_VERSION"), ": 3 calls"), "{name} said {said:?}");
                let shared = cmd!(sh, "readelf --dynamic {program}").read()?.contains("[libritenta.so.2]");
                ensure!(shared == query.is_none(), "{name} is linked to the wrong library");
                count += 1;
            }
        }
    }
    println!("{count} passed, 0 failed");
    Ok(())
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
