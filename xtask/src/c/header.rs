//! The header, which cbindgen writes from the crate.

use anyhow::{Result, anyhow};
use xshell::Shell;

use crate::tools::root;

pub const PATH: &str = "bindings-c/include/ritenta.h";

pub fn generate(sh: &Shell) -> Result<()> {
    Ok(sh.write_file(PATH, text()?)?)
}

pub fn text() -> Result<String> {
    let config = cbindgen::Config::from_file(root().join("bindings-c/cbindgen.toml"))
        .map_err(|error| anyhow!(error))?;
    let mut text = Vec::new();
    let source = root().join("bindings-c/src/lib.rs");
    cbindgen::Builder::new().with_config(config).with_src(source).generate()?.write(&mut text);
    Ok(String::from_utf8(text)?)
}
