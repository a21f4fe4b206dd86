//! The project's commands. Each one installs what it needs.

mod c;
mod ceilings;
mod demo;
mod faults;
mod generate;
mod modules;
mod npm;
mod platform;
mod playground;
mod python;
mod rust;
mod snippets;
mod stack;
mod tools;

use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, bail};

use crate::tools::Part;

const USAGE: &str = "\
cargo xtask demo              make the Gemini call from Next.js, Python, Rust and C
cargo xtask chat              start the Next.js chat page, which shows retries and failover
cargo xtask check [FILTER]    lints, types and the quick tests; FILTER picks parts, or else tests, by name
cargo xtask test [PART...]    all but the slow checks, or the named parts
cargo xtask test slow         the install matrices, other libraries and other slow parts
cargo xtask dist [PART...]    write the packages to dist/; with RITENTA_ARM64=1, those for arm64 Linux too
cargo xtask bench [PART...]   measure the built packages beside their peers
cargo xtask playground        open the playground in a browser
cargo xtask figures           redo the herd table, the plots and the screenshot in docs/
cargo xtask generate          rewrite the generated files";

const CHECKS: &[&[Part]] = &[rust::CHECKS, c::CHECKS, npm::CHECKS, python::CHECKS];
const TESTS: &[&[Part]] = &[
    rust::TESTS,
    c::TESTS,
    npm::TESTS,
    python::TESTS,
    &[("playground", playground::test), ("demo", demo::against_the_stand_in)],
];
const SLOW: &[&[Part]] = &[rust::SLOW, c::SLOW, npm::SLOW, python::SLOW, stack::SLOW];
const DIST: &[Part] = &[("npm", |sh| npm::dist(sh).map(drop)), ("python", python::dist), ("c", c::dist)];
const BENCH: &[Part] =
    &[("native", c::bench), ("npm", npm::bench), ("python", python::bench), ("fleet", stack::bench_fleet)];
const GENERATE: &[Part] = &[("tables", generate::write), ("c", c::generate)];

fn main() -> ExitCode {
    command().inspect_err(|error| eprintln!("{error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn command() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (command, names) = arguments.split_first().context(USAGE)?;
    match command.as_str() {
        "demo" => demo::run(&tools::shell()?),
        "chat" => npm::chat(&tools::shell()?),
        "check" => check(names),
        "test" => test(names),
        "dist" => run(&named(DIST, names)?, None),
        "bench" => run(&named(BENCH, names)?, None),
        "playground" => playground::open(&tools::shell()?),
        "figures" => playground::figures(&tools::shell()?),
        "generate" => run(&named(GENERATE, names)?, None),
        _ => bail!(USAGE),
    }
}

/// A filter that is in the names of some parts picks those. Any other picks tests by name, in every language.
fn check(filters: &[String]) -> Result<()> {
    let checks = CHECKS.concat();
    let filter = match filters {
        [] => return run(&checks, None),
        [filter] => filter.as_str(),
        _ => bail!("check takes one filter; put quotes around one that has spaces"),
    };
    let having = |word: &str| -> Vec<Part> {
        checks.iter().copied().filter(|(name, _)| name.contains(word)).collect()
    };
    match having(filter).as_slice() {
        [] => run(&having("-unit"), Some(filter)),
        parts => run(parts, None),
    }
}

fn test(names: &[String]) -> Result<()> {
    let parts = match names {
        [] => TESTS.concat(),
        [name] if name == "slow" => SLOW.concat(),
        _ => named(&[TESTS, SLOW].concat().concat(), names)?,
    };
    run(&parts, None)
}

/// The parts with these names, or all of them if none is given.
fn named(parts: &[Part], names: &[String]) -> Result<Vec<Part>> {
    let known: Vec<&str> = parts.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = names.iter().find(|name| !known.contains(&name.as_str())) {
        bail!("there is no part {unknown:?}; the parts are: {}", known.join(", "));
    }
    let is_wanted = |(name, _): &Part| names.is_empty() || names.iter().any(|each| each == name);
    Ok(parts.iter().copied().filter(is_wanted).collect())
}

/// Runs the parts, and prints the time of each. One that fails does not keep the others from running.
fn run(parts: &[Part], filter: Option<&str>) -> Result<()> {
    let (mut failed, mut times) = (Vec::new(), String::new());
    for (name, part) in parts {
        eprintln!("\n==> {name}");
        let (sh, start) = (tools::shell()?, Instant::now());
        sh.set_var(tools::FILTER, filter.unwrap_or_default());
        let result = part(&sh);
        let verdict = if result.is_ok() { "ok" } else { "FAILED" };
        times += &format!("\n{name:<16}{:>7.1} s  {verdict}", start.elapsed().as_secs_f64());
        if let Err(error) = result {
            eprintln!("==> {name} failed: {error:#}");
            failed.push(*name);
        }
    }
    eprintln!("{times}");
    if !failed.is_empty() {
        bail!("failed: {}", failed.join(", "));
    }
    Ok(())
}
