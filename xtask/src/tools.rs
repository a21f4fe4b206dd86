//! Finding and installing the programs that the commands need.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use xshell::{Shell, cmd};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the repository")
}

pub fn shell() -> Result<Shell> {
    let sh = Shell::new()?;
    sh.change_dir(root());
    Ok(sh)
}

/// Installs the Debian packages that are missing when run as root, and otherwise says how to. On other systems
/// the same programs are expected on the PATH.
pub fn debian(sh: &Shell, packages: &[&str]) -> Result<()> {
    if which::which("apt-get").is_err() {
        return Ok(());
    }
    let installed = |package: &&str| {
        let query = cmd!(sh, "dpkg-query --show").args(["--showformat=${db:Status-Status}", package]);
        query.ignore_stderr().read().is_ok_and(|status| status == "installed")
    };
    let missing: Vec<&str> = packages.iter().copied().filter(|package| !installed(package)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    if cmd!(sh, "id -u").read()? != "0" {
        bail!("run this first: sudo apt-get install {}", missing.join(" "));
    }
    cmd!(sh, "apt-get update -qq").run()?;
    let install = cmd!(sh, "apt-get install -qq --yes --no-install-recommends {missing...}");
    Ok(install.env("DEBIAN_FRONTEND", "noninteractive").ignore_stdout().run()?)
}

/// The `bin` folder of a conda-forge package such as `nodejs=24`, installed under `target/tools`. Without
/// micromamba the caller skips its check, which CI does not allow.
pub fn conda(sh: &Shell, package: &str) -> Result<Option<PathBuf>> {
    let prefix = root().join("target/tools").join(package.replace('=', "-"));
    if !prefix.join("bin").exists() {
        if which::which("micromamba").is_err() {
            if std::env::var_os("CI").is_some() {
                bail!("install micromamba: CI takes {package} from conda-forge");
            }
            eprintln!("SKIPPED: the checks that need {package}. Install micromamba to run them.");
            return Ok(None);
        }
        cmd!(sh, "micromamba create --quiet --yes --prefix {prefix} --channel conda-forge {package}")
            .run()?;
    }
    Ok(Some(prefix.join("bin")))
}
