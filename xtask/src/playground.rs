//! The playground: a static page on the built npm package.

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::tools::{conda, find_chromium, node_program, root};
use crate::{c, npm, python};

pub fn open(sh: &Shell) -> Result<()> {
    let page = build(sh)?;
    println!("The playground is {}. It needs no server.", page.display());
    if let Err(error) = open::that(&page) {
        println!("Open it in a browser: none could be started ({error}).");
    }
    Ok(())
}

/// Leaves the shell in the playground's folder.
fn build(sh: &Shell) -> Result<PathBuf> {
    let folder = npm::install(sh, "playground")?;
    let esbuild = || node_program(sh, root(), "esbuild");
    sh.change_dir(&folder);
    let common = ["--bundle", "--outdir=target", "--log-level=warning"];
    esbuild()?.args(["src/main.ts", "--minify"]).args(common).run()?;
    esbuild()?.args(["src/contention.ts", "--format=esm", "--packages=external"]).args(common).run()?;
    for file in ["index.html", "style.css"] {
        sh.copy_file(file, "target")?;
    }
    Ok(folder.join("target/index.html"))
}

pub fn test(sh: &Shell) -> Result<()> {
    find_chromium(sh)?;
    sh.set_var("PYTHON", python::installed(sh)?);
    if let Some(bin) = conda(sh, "curl")? {
        sh.set_var("NEWEST_CURL", bin.join("curl"));
    }
    sh.set_var("RITENTA_PREFIX", c::tree()?);
    build(sh)?;
    node_program(sh, root(), "tsc")?.run()?;
    Ok(cmd!(sh, "node --test tests/herd.test.mjs tests/page.test.mjs").run()?)
}

pub fn figures(sh: &Shell) -> Result<()> {
    find_chromium(sh)?;
    build(sh)?;
    Ok(cmd!(sh, "node figures.mjs").run()?)
}
