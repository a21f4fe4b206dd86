//! Installing the package as a user would, outside the checkout, and running a real retry there.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use super::environment::{Environment, REQUIREMENTS, single_file};
use crate::tools::{self, root};

pub fn test(sh: &Shell) -> Result<()> {
    let wheel = super::dist(sh)?;
    let temporary = sh.create_temp_dir()?;
    let outside = temporary.path();
    let _folder = sh.push_dir(outside);

    for version in ["3.10", "3.13"] {
        let Some(python) = interpreter(sh, version)? else { continue };
        let environment = Environment::create(sh, &python, outside.join(version))?;
        environment.install_wheel(sh, &wheel)?;
        use_package(sh, &environment, &format!("the wheel on {version}"))?;
        // Timeouts, exception groups and sqlite3 differ by version, so the tests that need no server run here too.
        let pins = root().join(REQUIREMENTS);
        let needed = ["anyio", "httpx", "pytest", "pytest-timeout", "trio"];
        environment.pip(sh).arg("--constraint").arg(pins).args(needed).run()?;
        let (python, tests) = (environment.python(), root().join("bindings-python/tests/library"));
        cmd!(sh, "{python} -m pytest --quiet -p no:cacheprovider {tests}").run()?;
    }

    let environment = Environment::create(sh, &Environment::tools(sh)?.python(), outside.join("source"))?;
    let sdist = single_file(sh, &root().join("target/python/built"), ".tar.gz")?;
    let from_git = format!("git+file://{}#subdirectory=bindings-python", repository(sh, outside)?.display());
    for (what, source) in [("a build from the sdist", sdist.as_os_str()), ("a git URL", from_git.as_ref())] {
        // Only the dependencies are found built there: a package's own path is part of its identity.
        let pip = environment.pip(sh).env("CARGO_TARGET_DIR", root().join("target/python/from-source"));
        pip.args(["--no-cache-dir", "--force-reinstall"]).arg(source).run()?;
        use_package(sh, &environment, what)?;
    }
    Ok(())
}

fn use_package(sh: &Shell, environment: &Environment, what: &str) -> Result<()> {
    sh.copy_file(root().join("tests/install/python/consumer.py"), "consumer.py")?;
    let python = environment.python();
    cmd!(sh, "{python} -W error consumer.py").run()?;
    eprintln!("ok: {what}");
    Ok(())
}

/// A new repository with the files of the work tree, so that what is not yet committed is tested too.
fn repository(sh: &Shell, outside: &Path) -> Result<PathBuf> {
    let (source, copy) = (root(), outside.join("repository"));
    cmd!(sh, "git init --quiet {copy}").run()?;
    let git = || cmd!(sh, "git --git-dir {copy}/.git --work-tree {source} -C {source}");
    git().args(["add", "--all"]).run()?;
    let author =
        ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"];
    git().args(author).args(["commit", "--quiet", "--no-verify", "--message", "The work tree"]).run()?;
    Ok(copy)
}

/// CPython of this version: from the PATH, from pyenv, or else from conda-forge.
fn interpreter(sh: &Shell, version: &str) -> Result<Option<PathBuf>> {
    let name = format!("python{version}");
    let from_pyenv = cmd!(sh, "pyenv prefix {version}").quiet().ignore_stderr().read();
    let candidates =
        [which::which(&name).ok(), from_pyenv.ok().map(|prefix| Path::new(&prefix).join("bin").join(&name))];
    let works = |python: &PathBuf| {
        cmd!(sh, "{python} -c 'import ensurepip, sqlite3'").quiet().ignore_stderr().run().is_ok()
    };
    match candidates.into_iter().flatten().find(works) {
        Some(python) => Ok(Some(python)),
        None => Ok(tools::conda(sh, &format!("python={version}"))?.map(|bin| bin.join(name))),
    }
}
