//! The ceilings on bytes, flash and stack, which all stand in one file.

use anyhow::{Context, Result, ensure};
use xshell::Shell;

use crate::tools::root;

pub const PATH: &str = "tests/ceilings.json";

/// Prints a size in bytes beside its ceiling, and fails if it is higher.
pub fn check(sh: &Shell, name: &str, size: u64) -> Result<()> {
    let ceilings: serde_json::Value = serde_json::from_str(&sh.read_file(root().join(PATH))?)?;
    let ceiling = ceilings[name].as_u64().with_context(|| format!("{PATH} has no ceiling for {name:?}"))?;
    println!("{name}: {size} bytes, of at most {ceiling}");
    ensure!(size <= ceiling, "{name} is above its ceiling in {PATH}");
    Ok(())
}
