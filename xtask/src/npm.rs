//! Building, testing and measuring the npm package.

mod package;

use anyhow::{Result, bail};
use xshell::Shell;

pub const TESTS: &[crate::Part] = &[];

pub use package::{dist, install, test_folder};

pub fn bench(_sh: &Shell) -> Result<()> {
    bail!("not built")
}

pub fn generate(_sh: &Shell) -> Result<()> {
    Ok(())
}

pub fn demo(_sh: &Shell, _gemini_urls: &[String]) -> Result<()> {
    bail!("not built")
}
