//! Finding Rust files that no module names. The compiler never sees such a file, so nothing else reports it.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::tools::root;

/// rustfmt follows the `mod` items of every target, whatever their `cfg`, and names each file that it reaches.
pub fn check(sh: &Shell, manifests: &[&str]) -> Result<()> {
    let mut reached = HashSet::new();
    for manifest in manifests {
        let format = cmd!(sh, "cargo fmt --all --check --manifest-path {manifest} -- --verbose");
        for line in format.quiet().ignore_status().read()?.lines() {
            reached.extend(line.strip_prefix("Formatting ").map(std::fs::canonicalize).transpose()?);
        }
    }
    let tracked = cmd!(sh, "git ls-files *.rs").read()?;
    let is_orphan =
        |file: &&str| root().join(file).canonicalize().is_ok_and(|path: PathBuf| !reached.contains(&path));
    let orphans: Vec<&str> = tracked.lines().filter(is_orphan).collect();
    ensure!(orphans.is_empty(), "no module names these files, so they are never compiled: {orphans:?}");
    Ok(())
}
