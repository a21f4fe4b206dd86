//! Building the npm package, and putting it where a consumer finds it.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use serde_json::Value;
use wasm_bindgen_cli_support::Bindgen;
use xshell::{Shell, cmd};

use crate::tools;

const TARGET: &str = "wasm32-unknown-unknown";
/// The name that TypeScript knows each wasm module by, and its crate.
const MODULES: [(&str, &str); 2] = [("client", "ritenta-wasm"), ("receiver", "ritenta-wasm-receiver")];

/// Writes `lib/`, `schema/` and the tarball, once in a process.
pub fn dist(_sh: &Shell) -> Result<PathBuf> {
    static TARBALL: OnceLock<PathBuf> = OnceLock::new();
    if let Some(tarball) = TARBALL.get() {
        return Ok(tarball.clone());
    }
    let sh = tools::shell()?;
    dependencies(&sh, tools::root())?;
    build_wasm(&sh)?;
    sh.remove_path("bindings-wasm/target/types")?;
    tools::node_program(&sh, tools::root(), "tsc")?.args(["--project", "bindings-wasm"]).run()?;
    cmd!(sh, "node bindings-wasm/build.mjs").run()?;
    let tarball = pack(&sh)?;
    Ok(TARBALL.get_or_init(|| tarball).clone())
}

fn build_wasm(sh: &Shell) -> Result<()> {
    tools::rust_target(sh, TARGET)?;
    let metadata: Value =
        serde_json::from_str(&cmd!(sh, "cargo metadata --no-deps --format-version 1").read()?)?;
    let built = Path::new(metadata["target_directory"].as_str().context("no target directory")?);
    // Panic locations would otherwise carry the builder's home folder into the package.
    let home = std::env::var("CARGO_HOME").unwrap_or_default();
    let flags = format!("--remap-path-prefix={home}/registry/src=");
    let out = tools::root().join("bindings-wasm/target");
    for (name, package) in MODULES {
        let build = cmd!(sh, "cargo build --quiet --package {package} --target {TARGET} --profile wasm");
        build.env("CARGO_ENCODED_RUSTFLAGS", &flags).run()?;
        let compiled = built.join(format!("{TARGET}/wasm/{}.wasm", package.replace('-', "_")));
        let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        if modified(&out.join(format!("{name}_bg.wasm"))) > modified(&compiled) {
            continue;
        }
        let is_split = name == "client";
        let mut bindgen = Bindgen::new();
        // A bundler's glue leaves it to us to make the instances.
        if is_split { bindgen.bundler(true)? } else { bindgen.web(true)? }
            .input_path(&compiled)
            .out_name(name)
            .typescript(true)
            .omit_default_module_path(true)
            .remove_name_section(true)
            .remove_producers_section(true)
            .generate(&out)?;
        if is_split {
            super::split::split(sh, &out)?;
        }
    }
    Ok(())
}

/// Packs a copy, whose manifest has no `prepare` script to start this build again.
fn pack(sh: &Shell) -> Result<PathBuf> {
    let stage = sh.create_temp_dir()?;
    let (stage, out) = (stage.path(), sh.create_dir("dist")?);
    for file in ["package.json", "README.md", "LICENSE-APACHE", "LICENSE-MIT"] {
        sh.copy_file(file, stage)?;
    }
    for folder in ["lib", "schema"] {
        tools::copy_folder(sh, &tools::root().join(folder), &stage.join(folder))?;
    }
    let _inside = sh.push_dir(stage);
    tools::npm(sh)?.args(["pkg", "delete", "scripts", "devDependencies"]).quiet().run()?;
    Ok(out.join(tools::npm(sh)?.args(["pack", "--silent", "--pack-destination"]).arg(&out).read()?))
}

/// Runs `npm ci` in a folder, unless its lock file is the one last installed. No install script runs.
pub fn dependencies(sh: &Shell, folder: &Path) -> Result<()> {
    let _inside = sh.push_dir(folder);
    let (lock, stamp) = (sh.read_file("package-lock.json")?, "node_modules/.installed-lock");
    if sh.read_file(stamp).ok().as_ref() != Some(&lock) {
        tools::npm(sh)?
            .args(["ci", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel", "error"])
            .run()?;
        sh.write_file(stamp, lock)?;
    }
    Ok(())
}

/// Installs a folder's locked dependencies, if it has any, and unpacks the built package beside them.
pub fn install(sh: &Shell, folder: impl AsRef<Path>) -> Result<PathBuf> {
    let (tarball, folder) = (dist(sh)?, tools::root().join(folder));
    if folder.join("package-lock.json").exists() {
        dependencies(sh, &folder)?;
    }
    let package = folder.join("node_modules/ritenta");
    sh.remove_path(&package)?;
    sh.create_dir(&package)?;
    cmd!(sh, "tar -xzf {tarball} -C {package} --strip-components 1").quiet().run()?;
    Ok(folder)
}

/// The folder of the tests, with the built package, pg, and better-sqlite3 compiled for the Node on the PATH.
pub fn test_folder(sh: &Shell) -> Result<PathBuf> {
    let folder = install(sh, "bindings-wasm/tests")?;
    let _inside = sh.push_dir(&folder);
    let opens = cmd!(sh, "node --eval").arg("new (require('better-sqlite3'))()");
    if opens.quiet().ignore_stderr().run().is_err() {
        tools::debian(sh, &["g++", "make"])?;
        // Unoptimised, SQLite compiles in a fifth of the time.
        let compile =
            tools::npm(sh)?.args(["rebuild", "better-sqlite3"]).env("npm_config_build_from_source", "true");
        compile.env("CFLAGS", "-O0").env("CXXFLAGS", "-O0").env("JOBS", "max").run()?;
    }
    Ok(folder)
}
