//! Building, testing and measuring the npm package.

mod example;
mod package;
mod split;

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

use crate::{snippets, tools};
pub use example::{chat, demo};
pub use package::{dist, install, test_folder};

pub const CHECKS: &[crate::tools::Part] = &[("npm-lint", lint), ("npm-unit", unit)];
pub const TESTS: &[crate::tools::Part] = &[("npm-lint", lint), ("npm", behaviour), ("npm-docs", docs)];
pub const SLOW: &[crate::tools::Part] =
    &[("npm-examples", example::test), ("npm-install", installs), ("npm-git", from_git)];

/// The client's tests that start servers or processes, which the quick check leaves out.
const WITH_SERVERS: [&str; 4] = ["fetch", "fleet", "libraries", "process"];

/// Building the package checks its types.
fn lint(sh: &Shell) -> Result<()> {
    dist(sh)?;
    let biome = tools::node_program(sh, tools::root(), "biome")?;
    Ok(biome.args(["ci", "--error-on-warnings", "--colors=off"]).run()?)
}

fn node_24(sh: &Shell) -> Result<Option<PathBuf>> {
    Ok(tools::conda(sh, "nodejs=24")?.map(|bin| bin.join("node")))
}

/// The Node on the PATH, and Node 24.
fn nodes(sh: &Shell) -> Result<Vec<PathBuf>> {
    Ok([PathBuf::from("node")].into_iter().chain(node_24(sh)?).collect())
}

fn node_test<'a>(sh: &'a Shell, node: impl AsRef<Path>) -> Cmd<'a> {
    sh.cmd(node.as_ref()).args(["--test", "--test-reporter=spec", "--test-timeout=900000"])
}

fn unit(sh: &Shell) -> Result<()> {
    let _inside = sh.push_dir(install(sh, "bindings-wasm/tests")?);
    let mut files = sh.read_dir("client")?;
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with(".test.mjs") && !WITH_SERVERS.iter().any(|start| name.starts_with(start))
    });
    let pattern = tools::filter(sh).map(|filter| format!("--test-name-pattern={filter}"));
    Ok(node_test(sh, "node").arg("--test-concurrency=2").args(pattern).args(files).quiet().run()?)
}

/// Node 20 has better-sqlite3 for its store, and Node 24 has its own.
fn behaviour(sh: &Shell) -> Result<()> {
    tools::debian(sh, &["postgresql", "pgbouncer", "redis-server", "nginx-light", "openssl"])?;
    let folder = test_folder(sh)?;
    let mut files = [sh.read_dir(folder.join("client"))?, sh.read_dir(folder.join("receiver"))?].concat();
    files.retain(|file| file.to_string_lossy().ends_with(".test.mjs"));
    for node in nodes(sh)? {
        eprintln!("Node {}", cmd!(sh, "{node} --version").read()?);
        let _inside = sh.push_dir(&folder);
        node_test(sh, node).arg("--test-concurrency=2").args(&files).quiet().run()?;
    }
    Ok(())
}

fn docs(sh: &Shell) -> Result<()> {
    tools::debian(sh, &["postgresql", "redis-server"])?;
    let blocks = serde_json::to_string(&snippets::blocks(sh, "ts")?)?;
    let folder = test_folder(sh)?.join("examples");
    let tests = ["batch", "docs", "faults", "payment", "receiving", "recipes", "types"]
        .map(|name| folder.join(format!("{name}.test.mjs")));
    Ok(node_test(sh, node_24(sh)?.unwrap_or("node".into()))
        .args(tests)
        .env("RITENTA_BLOCKS", blocks)
        .run()?)
}

fn installs(sh: &Shell) -> Result<()> {
    tools::debian(sh, &["chromium", "postgresql", "redis-server"])?;
    let (tarball, outside) = (dist(sh)?, sh.create_temp_dir()?);
    let project = outside.path().join("project");
    tools::copy_folder(sh, &tools::root().join("tests/install/npm/project"), &project)?;
    package::dependencies(sh, &project)?;
    let flags = ["--no-save", "--ignore-scripts", "--no-audit", "--loglevel", "error"];
    tools::npm(sh)?.args(["install", "--prefix"]).arg(&project).args(flags).arg(&tarball).run()?;

    let files =
        ["package", "runtimes", "hosts", "next"].map(|name| format!("tests/install/npm/{name}.test.mjs"));
    let deno = tools::conda(sh, "deno=2.8")?.map(|bin| bin.join("deno"));
    let bun = tools::conda(sh, "bun=1.3")?.map(|bin| bin.join("bun"));
    let chromium = sh.var_os("CHROMIUM").map_or_else(|| which::which("chromium"), |path| Ok(path.into()))?;
    let test = node_test(sh, "node")
        .args(files)
        .env("RITENTA_PROJECT", project)
        .env("RITENTA_TARBALL", tarball)
        .env("RITENTA_CEILINGS", tools::root().join(crate::ceilings::PATH));
    let test = test
        .env("RITENTA_NODE_24", node_24(sh)?.unwrap_or_default())
        .env("RITENTA_BUN", bun.unwrap_or_default());
    Ok(test.env("RITENTA_DENO", deno.unwrap_or_default()).env("CHROMIUM", chromium).run()?)
}

fn from_git(sh: &Shell) -> Result<()> {
    Ok(node_test(sh, "node").arg("tests/install/npm/git.test.mjs").run()?)
}

pub fn bench(sh: &Shell) -> Result<()> {
    tools::debian(sh, &["postgresql", "nginx-light", "redis-server"])?;
    let _inside = sh.push_dir(install(sh, "benches/npm")?);
    let nodes = nodes(sh)?;
    for node in &nodes {
        cmd!(sh, "{node} calls.mjs").quiet().run()?;
        cmd!(sh, "{node} startup.mjs").quiet().run()?;
    }
    for script in [
        "fetch.mjs",
        "streams.mjs",
        "hedging.mjs",
        "memory.mjs",
        "pacer.mjs",
        "claims.mjs",
        "batches.mjs",
        "keys.mjs",
    ] {
        sh.cmd(&nodes[nodes.len() - 1]).arg(script).quiet().run()?;
    }
    Ok(())
}
