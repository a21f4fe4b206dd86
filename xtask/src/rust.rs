//! The checks of the Rust crates, and of what belongs to no one language.

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::tools::{conda, debian, filter, root};
use crate::{generate, modules, snippets};

pub const CHECKS: &[crate::tools::Part] =
    &[("rust-lint", lint), ("rust-unit", test), ("generated", generated)];
pub const TESTS: &[crate::tools::Part] =
    &[("rust-lint", lint), ("rust", test), ("fleet-script", fleet_script), ("generated", generated)];
pub const SLOW: &[crate::tools::Part] = &[("rust-install", install), ("workflows", workflows)];

/// The workspace, and the crates that stand outside it so that no user's build needs their dependencies.
const MANIFESTS: [&str; 4] = ["Cargo.toml", "benches/native/Cargo.toml", "fuzz/Cargo.toml", EXAMPLE];
const EXAMPLE: &str = "examples/rust/Cargo.toml";
/// The example reaches Gemini through the system's TLS library.
const TLS: &[&str] = &["libssl-dev", "pkg-config"];

pub fn demo(sh: &Shell, gemini_urls: &[String]) -> Result<()> {
    debian(sh, TLS)?;
    sh.set_var("CARGO_TARGET_DIR", root().join("target"));
    cmd!(sh, "cargo build --quiet --locked --manifest-path {EXAMPLE}").run()?;
    crate::tools::run_example(sh, &root().join("target/debug/gemini"), gemini_urls)
}

fn lint(sh: &Shell) -> Result<()> {
    if cmd!(sh, "cargo clippy --version")
        .ignore_stderr()
        .read()
        .and(cmd!(sh, "cargo fmt --version").read())
        .is_err()
    {
        cmd!(sh, "rustup component add clippy rustfmt").run()?;
    }
    debian(sh, TLS)?;
    modules::check(sh, &MANIFESTS)?;
    sh.set_var("CARGO_TARGET_DIR", root().join("target"));
    for manifest in MANIFESTS {
        cmd!(sh, "cargo fmt --all --check --manifest-path {manifest}").run()?;
        cmd!(sh, "cargo clippy --quiet --locked --workspace --all-targets --all-features --manifest-path {manifest} -- -D warnings").run()?;
    }
    for features in [None, Some("--no-default-features")] {
        cmd!(sh, "cargo clippy --quiet -p ritenta {features...} -- -D warnings").run()?;
    }
    for features in [None, Some("--features=http")] {
        cmd!(sh, "cargo clippy --quiet -p ritenta-tokio {features...} -- -D warnings").run()?;
    }
    sh.set_var("RUSTDOCFLAGS", "-D warnings");
    Ok(cmd!(sh, "cargo doc --quiet --no-deps -p ritenta -p ritenta-tokio --all-features").run()?)
}

fn test(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo test --quiet --locked -p ritenta --all-features").args(filter(sh)).run()?;
    cmd!(sh, "cargo test --quiet --locked -p ritenta-tokio --all-features").args(filter(sh)).run()?;
    for (page, json) in snippets::blocks(sh, "json")? {
        ritenta::Policy::from_json(&json).with_context(|| format!("a policy in {page}"))?;
    }
    Ok(())
}

fn fleet_script(sh: &Shell) -> Result<()> {
    crate::tools::debian(sh, &["redis-server"])?;
    Ok(cmd!(sh, "cargo test --quiet --locked -p ritenta --all-features --test fleet").run()?)
}

/// Runs the Rust blocks of the docs in a crate outside the checkout, which takes Ritenta as a git dependency.
fn install(sh: &Shell) -> Result<()> {
    let (blocks, outside) = (snippets::blocks(sh, "rust")?, sh.create_temp_dir()?);
    let (url, commit) = (format!("file://{}", root().display()), cmd!(sh, "git rev-parse HEAD").read()?);
    sh.change_dir(outside.path());
    sh.set_var("CARGO_TARGET_DIR", root().join("target/rust-install"));
    cmd!(sh, "cargo init --quiet --lib --vcs none --name consumer").run()?;
    cmd!(sh, "cargo add --quiet ritenta ritenta-tokio --git {url} --rev {commit}").run()?;
    cmd!(sh, "cargo add --quiet tokio --features macros,rt,net").run()?;
    for (index, (page, code)) in blocks.iter().enumerate() {
        let name = format!("block{index}");
        sh.write_file(format!("src/bin/{name}.rs"), code)?;
        cmd!(sh, "cargo run --quiet --bin {name}")
            .run()
            .with_context(|| format!("a rust block of {page}"))?;
    }
    println!("{} passed, 0 failed", blocks.len());
    Ok(())
}

fn generated(sh: &Shell) -> Result<()> {
    generate::check(sh)?;
    let schedules = cmd!(sh, "python3 tests/vectors/oracle.py").read()?;
    ensure!(
        schedules == sh.read_file("tests/vectors/schedules.json")?.trim(),
        "schedules.json is not what oracle.py prints"
    );
    Ok(())
}

fn workflows(sh: &Shell) -> Result<()> {
    let Some(bin) = conda(sh, "actionlint")? else { return Ok(()) };
    Ok(cmd!(sh, "{bin}/actionlint").run()?)
}
