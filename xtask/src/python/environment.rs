//! Virtual environments.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use xshell::{Shell, cmd};

use crate::tools::{self, root};

pub const REQUIREMENTS: &str = "bindings-python/requirements-dev.txt";

pub struct Environment(PathBuf);

impl Environment {
    pub fn create(sh: &Shell, python: &Path, folder: PathBuf) -> Result<Self> {
        cmd!(sh, "{python} -m venv --clear {folder}").run()?;
        Ok(Self(folder))
    }

    /// The environment with the pinned tools.
    pub fn tools(sh: &Shell) -> Result<Self> {
        Self::pinned(sh, "venv", REQUIREMENTS)
    }

    /// The environment of this name, which is made again when its pins change.
    pub fn pinned(sh: &Shell, name: &str, requirements: &str) -> Result<Self> {
        let folder = root().join("target/python").join(name);
        let (stamp, pins) = (folder.join("pins.txt"), sh.read_file(root().join(requirements))?);
        if sh.read_file(&stamp).is_ok_and(|installed| installed == pins) {
            return Ok(Self(folder));
        }
        let python =
            which::which("python3").or(which::which("python")).context("install Python 3.11 or later")?;
        if cmd!(sh, "{python} -c 'import ensurepip'").quiet().ignore_stderr().run().is_err() {
            tools::debian(sh, &["python3-venv"])?;
        }
        let environment = Self::create(sh, &python, folder)?;
        environment.pip(sh).arg("--requirement").arg(root().join(requirements)).run()?;
        sh.write_file(stamp, pins)?;
        Ok(environment)
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.0.join(if cfg!(windows) { "Scripts" } else { "bin" }).join(name)
    }

    pub fn python(&self) -> PathBuf {
        self.program("python")
    }

    /// `pip install`, to be given what to install.
    pub fn pip<'a>(&self, sh: &'a Shell) -> xshell::Cmd<'a> {
        let python = self.python();
        cmd!(sh, "{python} -m pip install --quiet --disable-pip-version-check")
    }

    pub fn install_wheel(&self, sh: &Shell, wheel: &Path) -> Result<()> {
        Ok(self.pip(sh).args(["--no-index", "--force-reinstall"]).arg(wheel).run()?)
    }
}

/// The one file in a folder whose name ends this way.
pub fn single_file(sh: &Shell, folder: &Path, ending: &str) -> Result<PathBuf> {
    let mut files = sh.read_dir(folder)?;
    files.retain(|file| file.to_string_lossy().ends_with(ending));
    match files.as_slice() {
        [file] => Ok(file.clone()),
        _ => bail!("{} has {} files that end in {ending}, not one", folder.display(), files.len()),
    }
}
