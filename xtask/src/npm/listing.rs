//! The package's public API as one text: its declaration files without their comments.

use anyhow::Result;
use xshell::{Shell, cmd};

pub fn public_api(sh: &Shell) -> Result<String> {
    let _inside = sh.push_dir("lib/types");
    let found = cmd!(sh, "find . -name *.d.ts").read()?;
    let mut files: Vec<&str> = found.lines().collect();
    files.sort_unstable();
    let mut listing = String::new();
    for file in files {
        listing += &format!("== {}\n", file.trim_start_matches("./"));
        let is_api = |line: &&str| {
            !["/**", "*", "import ", "#private"].iter().any(|start| line.trim().starts_with(start))
        };
        listing.extend(sh.read_file(file)?.lines().filter(is_api).flat_map(|line| [line, "\n"]));
    }
    Ok(listing)
}
