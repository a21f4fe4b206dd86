//! The Next.js example, and the tutorial that leads up to it.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::{install, node_test, test_folder};
use crate::{snippets, tools};

const TUTORIAL: &str = "docs/jobs/model.md";
const FOLDER: &str = "examples/nextjs";

fn next_build(sh: &Shell, app: &Path) -> Result<()> {
    let next = tools::node_program(sh, &tools::root().join(FOLDER), "next")?;
    let built = next.arg("build").arg(app).env("NEXT_TELEMETRY_DISABLED", "1").ignore_status().output()?;
    let said = String::from_utf8_lossy(&[built.stdout, built.stderr].concat()).into_owned();
    ensure!(built.status.success(), "next build failed:\n{said}");
    Ok(())
}

fn build(sh: &Shell) -> Result<PathBuf> {
    let folder = install(sh, FOLDER)?;
    next_build(sh, &folder)?;
    Ok(folder)
}

fn tutorial_blocks(sh: &Shell, language: &str) -> Result<Vec<String>> {
    let blocks = snippets::blocks(sh, language)?.into_iter();
    Ok(blocks.filter(|(page, _)| page == TUTORIAL).map(|(_, code)| code).collect())
}

/// Each step of the tutorial becomes a route of an app inside the example, whose packages it uses.
fn build_tutorial(sh: &Shell, example: &Path) -> Result<PathBuf> {
    let app = example.join("target/tutorial");
    sh.remove_path(app.join("app"))?;
    for (step, code) in tutorial_blocks(sh, "ts")?.iter().enumerate() {
        sh.write_file(app.join(format!("app/{}/route.ts", step + 1)), code)?;
    }
    sh.copy_file(example.join("tsconfig.json"), &app)?;
    next_build(sh, &app)?;
    Ok(app)
}

pub fn test(sh: &Shell) -> Result<()> {
    tools::debian(sh, &["postgresql", "redis-server"])?;
    tools::find_chromium(sh)?;
    sh.set_var("RITENTA_TUTORIAL", build_tutorial(sh, &build(sh)?)?);
    sh.set_var("RITENTA_RESULTS", serde_json::to_string(&tutorial_blocks(sh, "text")?)?);
    let folder = test_folder(sh)?.join("examples");
    let tests = ["examples", "chat", "tutorial"].map(|name| folder.join(format!("{name}.test.mjs")));
    Ok(node_test(sh, "node").args(tests).run()?)
}

pub fn demo(sh: &Shell, gemini_urls: &[String]) -> Result<()> {
    build(sh)?;
    Ok(cmd!(sh, "node bindings-wasm/tests/examples/demo.mjs {gemini_urls...}").quiet().run()?)
}

pub fn chat(sh: &Shell) -> Result<()> {
    Ok(sh.cmd("node").arg(build(sh)?.join("chat.mjs")).quiet().run()?)
}
