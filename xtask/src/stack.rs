//! The slow tests of other people's libraries, each against a real server.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::faults::Faults;
use crate::tools::{self, root};

pub const SLOW: &[crate::tools::Part] =
    &[("stack-node", node), ("stack-ai-sdk", ai_sdk), ("stack-python", python), ("stack-curl", old_curl)];

/// Puts the servers on the PATH, and says whether it could.
fn servers(sh: &Shell) -> Result<bool> {
    tools::debian(sh, &["postgresql", "redis-server"])?;
    let mut path: Vec<PathBuf> = std::env::split_paths(&sh.var("PATH")?).collect();
    for package in ["mongodb=8", "mysql-server=9"] {
        let Some(bin) = tools::conda(sh, package)? else { return Ok(false) };
        path.push(bin);
    }
    sh.set_var("PATH", std::env::join_paths(path)?);
    Ok(true)
}

fn node(sh: &Shell) -> Result<()> {
    if !servers(sh)? {
        return Ok(());
    }
    let folder = crate::npm::install(sh, "tests/stack/node")?;
    let _inside = sh.push_dir(&folder);
    // Prisma would download an engine that only its migrations use, unless it is given some file for it.
    tools::node_program(sh, &folder, "prisma")?
        .args(["generate", "--no-hints"])
        .env("PRISMA_SCHEMA_ENGINE_BINARY", which::which("node")?)
        .env("CHECKPOINT_DISABLE", "1")
        .run()?;
    let mut files = sh.read_dir(".")?;
    files.retain(|file| file.to_string_lossy().ends_with(".test.mjs"));
    Ok(cmd!(sh, "node --test --test-reporter=spec --test-timeout=900000 {files...}").quiet().run()?)
}

/// AI SDK 7 needs Node 22 or later. The cases are those of the package's own tests, and use the package beside them.
fn ai_sdk(sh: &Shell) -> Result<()> {
    let Some(bin) = tools::conda(sh, "nodejs=24")? else { return Ok(()) };
    crate::npm::install(sh, "bindings-wasm/tests")?;
    let _inside = sh.push_dir(crate::npm::install(sh, "tests/stack/ai-sdk")?);
    cmd!(sh, "{bin}/node --test --test-reporter=spec --test-timeout=900000 model.test.mjs").quiet().run()?;
    Ok(cmd!(sh, "{bin}/node compare.mjs").quiet().run()?)
}

fn python(sh: &Shell) -> Result<()> {
    if !servers(sh)? {
        return Ok(());
    }
    let python = crate::python::installed_beside(sh, "stack", "tests/stack/python/requirements.txt")?;
    let settings = ["--config-file", "bindings-python/pyproject.toml"];
    Ok(cmd!(sh, "{python} -m pytest --quiet {settings...} tests/stack/python").run()?)
}

/// libcurl 8.7.1, which macOS ships, does not count the bytes of a request.
fn old_curl(sh: &Shell) -> Result<()> {
    let Some(bin) = tools::conda(sh, "curl=8.7.1")? else { return Ok(()) };
    tools::debian(sh, &["libjansson-dev"])?;
    let prefix = bin.parent().map_or(root(), Path::new).display();
    let flags =
        [format!("-I{prefix}/include"), format!("-L{prefix}/lib"), format!("-Wl,-rpath,{prefix}/lib")];
    let flags: Vec<&str> = flags.iter().map(String::as_str).chain(["-ljansson", "-lcurl"]).collect();
    let test = crate::c::program_with(sh, "bindings-c/tests/curl.c", &flags)?;
    let faults = Faults::start()?;
    Ok(sh.cmd(test).arg(&faults.url).run()?)
}

pub fn bench_fleet(sh: &Shell) -> Result<()> {
    tools::debian(sh, &["redis-server"])?;
    let (python, folder) = (crate::python::installed(sh)?, crate::npm::install(sh, "benches/npm")?);
    Ok(cmd!(sh, "node {folder}/fleet/main.mjs").env("PYTHON", python).quiet().run()?)
}
