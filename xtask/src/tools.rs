//! Finding and installing the programs that the commands need.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use walkdir::WalkDir;
use xshell::{Cmd, Shell, cmd};

/// A named piece of a command. The shell starts at the repository's root.
pub type Part = (&'static str, fn(&Shell) -> Result<()>);

/// The variable in which a part finds the filter of `cargo xtask check`.
pub const FILTER: &str = "RITENTA_TEST_FILTER";

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the repository")
}

pub fn shell() -> Result<Shell> {
    let sh = Shell::new()?;
    sh.change_dir(root());
    Ok(sh)
}

/// The text that the names of the wanted tests contain, if only some are wanted.
pub fn filter(sh: &Shell) -> Option<String> {
    sh.var(FILTER).ok().filter(|filter| !filter.is_empty())
}

/// On Windows npm is a `.cmd` file, which only a search of the PATH finds.
pub fn npm(sh: &Shell) -> Result<Cmd<'_>> {
    Ok(sh.cmd(which::which("npm").context("install Node 20 or later, with npm")?))
}

/// A program that npm installed in this folder, such as `tsc`.
pub fn node_program<'a>(sh: &'a Shell, folder: &Path, name: &str) -> Result<Cmd<'a>> {
    let found = which::which_in(name, Some(folder.join("node_modules/.bin")), folder);
    Ok(sh.cmd(found.with_context(|| format!("npm did not install {name} in {}", folder.display()))?))
}

/// The files under a folder, relative to it and in order.
pub fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(folder) {
        let entry = entry?;
        if entry.file_type().is_file() {
            files.push(entry.path().strip_prefix(folder)?.to_owned());
        }
    }
    files.sort_by(|one, other| one.as_os_str().cmp(other.as_os_str()));
    Ok(files)
}

/// Makes `to` a copy of the folder `from`.
pub fn copy_folder(sh: &Shell, from: &Path, to: &Path) -> Result<()> {
    for file in files_under(from)? {
        let copy = to.join(&file);
        sh.create_dir(copy.parent().unwrap_or(to))?;
        sh.copy_file(from.join(&file), copy)?;
    }
    Ok(())
}

/// Installs the Debian packages that are missing when run as root or on GitHub's runners, and otherwise says
/// how to. On other systems the same programs are expected on the PATH.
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
    let is_root = cmd!(sh, "id -u").read()? == "0";
    if !is_root && std::env::var_os("GITHUB_ACTIONS").is_none() {
        bail!("run this first: sudo apt-get install {}", missing.join(" "));
    }
    let apt = || if is_root { cmd!(sh, "apt-get") } else { cmd!(sh, "sudo apt-get") };
    apt().args(["update", "-qq"]).run()?;
    let install = apt().args(["install", "-qq", "--yes", "--no-install-recommends"]).args(missing);
    Ok(install.env("DEBIAN_FRONTEND", "noninteractive").ignore_stdout().run()?)
}

/// Installs Rust's standard library for another platform, unless it is there.
pub fn rust_target(sh: &Shell, target: &str) -> Result<()> {
    if !sh.path_exists(cmd!(sh, "rustc --print target-libdir --target {target}").read()?) {
        cmd!(sh, "rustup target add {target}").run()?;
    }
    Ok(())
}

/// The `bin` folder of a conda-forge package such as `nodejs=24`, installed under `target/tools`. Without
/// micromamba the caller skips its check, which CI does not allow.
pub fn conda(sh: &Shell, package: &str) -> Result<Option<PathBuf>> {
    let prefix = root().join("target/tools").join(package.replace('=', "-"));
    if !prefix.join("conda-meta").exists() {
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

/// Runs a compiled example against each stand-in, or else against the real API. It may well give up.
pub fn run_example(sh: &Shell, example: &Path, gemini_urls: &[String]) -> Result<()> {
    let call = || cmd!(sh, "{example}").quiet().ignore_status();
    if gemini_urls.is_empty() {
        call().run()?;
    }
    for url in gemini_urls {
        call().env("GEMINI_BASE_URL", url).env("GEMINI_API_KEY", "stand-in").env("no_proxy", "*").run()?;
    }
    Ok(())
}

pub fn find_chromium(sh: &Shell) -> Result<()> {
    if sh.var_os("CHROMIUM").is_none() {
        debian(sh, &["chromium", "fonts-dejavu-core"])?;
        sh.set_var(
            "CHROMIUM",
            which::which("chromium").context("put chromium on the PATH, or its path in CHROMIUM")?,
        );
    }
    Ok(())
}

/// A new repository with the files of the work tree, so that what is not yet committed is tested too.
pub fn repository(sh: &Shell, outside: &Path) -> Result<PathBuf> {
    let (source, copy) = (root(), outside.join("repository"));
    cmd!(sh, "git init --quiet --initial-branch=main {copy}").run()?;
    let git = || cmd!(sh, "git --git-dir {copy}/.git --work-tree {source} -C {source}");
    git().args(["add", "--all"]).run()?;
    let author =
        ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"];
    git().args(author).args(["commit", "--quiet", "--no-verify", "--message", "The work tree"]).run()?;
    Ok(copy)
}
