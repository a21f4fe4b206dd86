//! The package's public API as one text: its declaration files without their comments.

use anyhow::Result;
use xshell::Shell;

use crate::tools::files_under;

pub fn public_api(sh: &Shell) -> Result<String> {
    let _inside = sh.push_dir("lib/types");
    let found = files_under(&sh.current_dir())?;
    let files = found.iter().map(|file| file.to_string_lossy().replace('\\', "/"));
    let mut listing = String::new();
    for file in files.filter(|file| file.ends_with(".d.ts")) {
        listing += &format!("== {file}\n");
        let is_api = |line: &&str| {
            !["/**", "*", "import ", "#private"].iter().any(|start| line.trim().starts_with(start))
        };
        listing.extend(sh.read_file(file)?.lines().filter(is_api).flat_map(|line| [line, "\n"]));
    }
    Ok(listing)
}
