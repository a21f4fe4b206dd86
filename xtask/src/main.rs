//! The project's commands. Each one installs what it needs.

mod c;
mod demo;
mod faults;
mod generate;
mod npm;
mod playground;
mod python;
mod rust;
mod snippets;
mod tools;

use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use xshell::Shell;

/// A named piece of `test` or `bench`. The shell starts at the repository's root.
type Part = (&'static str, fn(&Shell) -> Result<()>);

const USAGE: &str = "\
cargo xtask demo              make the Gemini call from Next.js, Python and C
cargo xtask test [PART...]    run every check, or the named parts
cargo xtask dist [PART...]    write the packages to dist/
cargo xtask bench [PART...]   measure the built packages beside their peers
cargo xtask playground        open the playground in a browser
cargo xtask figures           redo the herd table, its plot and the screenshot in docs/
cargo xtask generate          rewrite the generated files and the API listings";

const TESTS: &[&[Part]] = &[
    rust::TESTS,
    c::TESTS,
    npm::TESTS,
    python::TESTS,
    &[("playground", playground::test), ("demo", demo::against_the_stand_in)],
];
const DIST: &[Part] = &[
    ("npm", |sh| npm::dist(sh).map(drop)),
    ("python", |sh| python::dist(sh).map(drop)),
    ("c", |sh| c::dist(sh).map(drop)),
];
const BENCH: &[Part] = &[("native", c::bench), ("npm", npm::bench), ("python", python::bench)];
const GENERATE: &[Part] = &[
    ("tables", generate::write),
    ("rust", rust::generate),
    ("c", c::generate),
    ("npm", npm::generate),
    ("python", python::generate),
];

fn main() -> ExitCode {
    command().inspect_err(|error| eprintln!("{error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn command() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (command, names) = arguments.split_first().context(USAGE)?;
    match command.as_str() {
        "demo" => demo::run(&tools::shell()?),
        "test" => run(&TESTS.concat(), names),
        "dist" => run(DIST, names),
        "bench" => run(BENCH, names),
        "playground" => playground::open(&tools::shell()?),
        "figures" => playground::figures(&tools::shell()?),
        "generate" => run(GENERATE, names),
        _ => bail!(USAGE),
    }
}

/// Runs the named parts, or all of them. A part that fails does not keep the others from running.
fn run(parts: &[Part], names: &[String]) -> Result<()> {
    let known: Vec<&str> = parts.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = names.iter().find(|name| !known.contains(&name.as_str())) {
        bail!("there is no part {unknown:?}; the parts are: {}", known.join(", "));
    }
    let mut failed = Vec::new();
    for (name, part) in
        parts.iter().filter(|(name, _)| names.is_empty() || names.iter().any(|each| each == name))
    {
        eprintln!("\n==> {name}");
        if let Err(error) = part(&tools::shell()?) {
            eprintln!("==> {name} failed: {error:#}");
            failed.push(*name);
        }
    }
    if !failed.is_empty() {
        bail!("failed: {}", failed.join(", "));
    }
    Ok(())
}
