//! Installing the package as a user would, outside the checkout, and running a real retry there.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::environment::{Environment, REQUIREMENTS};
use crate::platform::{GLIBC, Platform, old_glibc};
use crate::tools::{self, root};

pub fn test(sh: &Shell) -> Result<()> {
    let wheel = super::wheel()?;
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
    let sdist = super::sdist(sh)?;
    let from_git =
        format!("git+file://{}#subdirectory=bindings-python", tools::repository(sh, outside)?.display());
    for (what, source) in [("a build from the sdist", sdist.as_os_str()), ("a git URL", from_git.as_ref())] {
        // Only the dependencies are found built there: a package's own path is part of its identity.
        let pip = environment.pip(sh).env("CARGO_TARGET_DIR", root().join("target/python/from-source"));
        pip.args(["--no-cache-dir", "--force-reinstall"]).arg(source).run()?;
        use_package(sh, &environment, what)?;
    }
    Ok(())
}

/// Runs the usual wheel on the oldest glibc. No Python for musl is at hand, so that wheel is only loaded.
pub fn on_other_hosts(sh: &Shell) -> Result<()> {
    let Some(bin) = tools::conda(sh, "python=3.10")? else { return Ok(()) };
    let Some(sysroot) = old_glibc(sh, ARCH)? else { return Ok(()) };
    let outside = sh.create_temp_dir()?;
    let outside = outside.path();
    let unpack =
        |wheel: PathBuf, folder: &Path| cmd!(sh, "{bin}/python -m zipfile --extract {wheel} {folder}").run();
    tools::debian(sh, &["musl", "patchelf"])?;

    // Run as a command, that glibc's loader leaves Python's `stdin` null. So a copy of Python names it as its own.
    let (python, loader) = (outside.join("bin/python"), sysroot.join(format!("lib64/ld-{GLIBC}.so")));
    cmd!(sh, "{bin}/python -m venv --copies --without-pip {outside}").run()?;
    cmd!(sh, "patchelf --set-interpreter {loader} {python}").run()?;
    unpack(super::wheel()?, &outside.join("lib/python3.10/site-packages"))?;
    let libraries = format!("{0}/lib64:{0}/usr/lib64", sysroot.display());
    let old_python = || sh.cmd(&python).env("LD_LIBRARY_PATH", &libraries);
    let version = old_python().args(["-c", "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))"]).read()?;
    ensure!(version == format!("glibc {GLIBC}"), "Python runs on {version}");
    old_python().arg(root().join("tests/install/python/consumer.py")).run()?;

    unpack(super::build_wheel(Platform::Musl(ARCH))?, &outside.join("musl"))?;
    let module = outside.join("musl/ritenta/_core.abi3.so");
    let loaded = cmd!(sh, "/lib/ld-musl-{ARCH}.so.1 --list {module}").ignore_status().read_stderr()?;
    let missing: Vec<&str> = loaded.lines().filter(|line| !line.contains("Py")).collect();
    ensure!(missing.is_empty() && !loaded.is_empty(), "musl lacks more than Python's own names: {missing:?}");
    println!("2 passed, 0 failed");
    Ok(())
}

fn use_package(sh: &Shell, environment: &Environment, what: &str) -> Result<()> {
    sh.copy_file(root().join("tests/install/python/consumer.py"), "consumer.py")?;
    let python = environment.python();
    cmd!(sh, "{python} -W error consumer.py").run()?;
    eprintln!("ok: {what}");
    Ok(())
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
