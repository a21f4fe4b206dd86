//! The header and the API listing, which cbindgen writes from the crate.

use anyhow::{Result, anyhow};
use xshell::Shell;

use crate::tools::root;

pub fn generate(sh: &Shell) -> Result<()> {
    files()?.iter().try_for_each(|(path, text)| Ok(sh.write_file(path, text)?))
}

pub fn files() -> Result<[(&'static str, String); 2]> {
    let mut config = cbindgen::Config::from_file(root().join("bindings-c/cbindgen.toml"))
        .map_err(|error| anyhow!(error))?;
    let header = write(config.clone())?;
    (config.documentation, config.header, config.cpp_compat, config.line_length) = (false, None, false, 999);
    let listing = write(config)?.replace("\n\n", "\n");
    Ok([("bindings-c/include/ritenta.h", header), ("api/c.txt", listing)])
}

fn write(config: cbindgen::Config) -> Result<String> {
    let mut text = Vec::new();
    let source = root().join("bindings-c/src/lib.rs");
    cbindgen::Builder::new().with_config(config).with_src(source).generate()?.write(&mut text);
    Ok(String::from_utf8(text)?)
}
