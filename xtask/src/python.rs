//! Building, testing and measuring the wheel.

mod environment;
mod installs;

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::tools::{self, root};
use environment::{Environment, single_file};

pub const CHECKS: &[crate::tools::Part] = &[("python-lint", lint), ("python-unit", unit)];
pub const TESTS: &[crate::tools::Part] = &[
    ("python-lint", lint),
    ("python-stubs", stubs),
    ("python", test),
    ("python-mixed", mixed),
    ("schedules", schedules),
];
pub const SLOW: &[crate::tools::Part] = &[("python-install", installs::test), ("python-newest", newest)];

/// Writes the wheel and the sdist to `dist/`, and gives the wheel.
pub fn dist(sh: &Shell) -> Result<PathBuf> {
    static WHEEL: OnceLock<PathBuf> = OnceLock::new();
    if let Some(wheel) = WHEEL.get() {
        return Ok(wheel.clone());
    }
    let tools = Environment::tools(sh)?;
    let (maturin, python) = (tools.program("maturin"), tools.python());
    let built = root().join("target/python/built");
    sh.remove_path(&built)?;
    let manifest = ["--manifest-path", "bindings-python/Cargo.toml"];
    cmd!(sh, "{maturin} build --release --quiet {manifest...} --interpreter {python} --out {built}").run()?;
    let sdist = cmd!(sh, "{maturin} sdist {manifest...} --out {built}").ignore_status().output()?;
    ensure!(sdist.status.success(), "the sdist failed: {}", String::from_utf8_lossy(&sdist.stderr));
    let dist = sh.create_dir(root().join("dist"))?;
    sh.copy_file(single_file(sh, &built, ".tar.gz")?, &dist)?;
    let wheel = single_file(sh, &built, ".whl")?;
    sh.copy_file(&wheel, &dist)?;
    let wheel = dist.join(wheel.file_name().unwrap_or_default());
    Ok(WHEEL.get_or_init(|| wheel).clone())
}

/// The Python of the tools' environment, with the built wheel installed in it.
pub fn installed(sh: &Shell) -> Result<PathBuf> {
    static DONE: OnceLock<()> = OnceLock::new();
    let tools = Environment::tools(sh)?;
    if DONE.get().is_none() {
        tools.install_wheel(sh, &dist(sh)?)?;
        DONE.get_or_init(|| ());
    }
    Ok(tools.python())
}

/// The Python of another environment, with the built wheel beside these requirements.
pub fn installed_beside(sh: &Shell, name: &str, requirements: &str) -> Result<PathBuf> {
    let environment = Environment::pinned(sh, name, requirements)?;
    environment.install_wheel(sh, &dist(sh)?)?;
    Ok(environment.python())
}

fn lint(sh: &Shell) -> Result<()> {
    let python = installed(sh)?;
    cmd!(sh, "{python} -m ruff check").run()?;
    cmd!(sh, "{python} -m ruff format --check").run()?;

    let _folder = sh.push_dir("bindings-python");
    let sources = ["python/ritenta", "tests/typing", "../examples/python", "../benches/python"];
    Ok(cmd!(sh, "{python} -m mypy {sources...}").env("MYPYPATH", "../tests/services").run()?)
}

/// The declarations of the native module are those of the built one.
fn stubs(sh: &Shell) -> Result<()> {
    let (python, _folder) = (installed(sh)?, sh.push_dir("bindings-python"));
    Ok(cmd!(sh, "{python} -m mypy.stubtest ritenta._core").run()?)
}

fn unit(sh: &Shell) -> Result<()> {
    /// The exit status of pytest when the filter leaves no test.
    const NONE_CHOSEN: i32 = 5;
    let python = installed(sh)?;
    // pytest reads its filter as an expression, and the names of its tests have no spaces.
    let chosen = tools::filter(sh).map(|filter| format!("-k={}", filter.replace(' ', "_")));
    let pytest = cmd!(sh, "{python} -m pytest --quiet {chosen...} bindings-python/tests/library");
    let status = std::process::Command::from(pytest).status()?;
    ensure!(matches!(status.code(), Some(0 | NONE_CHOSEN)), "pytest failed: {status}");
    Ok(())
}

fn test(sh: &Shell) -> Result<()> {
    tools::debian(sh, &["postgresql", "pgbouncer", "nginx-light", "redis-server"])?;
    let python = installed(sh)?;
    Ok(cmd!(sh, "{python} -m pytest --quiet bindings-python/tests").run()?)
}

/// The adapters lean on how their clients work inside, which even a patch release may change.
fn newest(sh: &Shell) -> Result<()> {
    const CLIENTS: [&str; 6] = ["aiohttp", "httpx", "httpx2", "openai", "requests", "urllib3"];
    const TOOLS: [&str; 7] = ["anyio", "brotli", "pytest", "pytest-timeout", "trio", "trustme", "uvicorn"];
    let python = Environment::tools(sh)?.python();
    let environment = Environment::create(sh, &python, root().join("target/python/newest"))?;
    environment.pip(sh).args(CLIENTS).args(TOOLS).run()?;
    environment.install_wheel(sh, &dist(sh)?)?;
    let python = environment.python();
    Ok(cmd!(sh, "{python} -m pytest --quiet bindings-python/tests/adapters").run()?)
}

fn mixed(sh: &Shell) -> Result<()> {
    tools::debian(sh, &["postgresql"])?;
    let python = installed(sh)?;
    let pytest =
        cmd!(sh, "{python} -m pytest --quiet --config-file bindings-python/pyproject.toml tests/mixed")
            .env("RITENTA_NODE_FOLDER", crate::npm::test_folder(sh)?)
            .env("RITENTA_RESUME_PROGRAM", crate::c::program(sh, "tests/mixed/resume.c")?);
    Ok(pytest.run()?)
}

/// The seeded faults between a client and the receiver of each language.
fn schedules(sh: &Shell) -> Result<()> {
    tools::debian(sh, &["postgresql"])?;
    let (python, folder) = (installed(sh)?, crate::npm::test_folder(sh)?);
    let test = cmd!(sh, "node --test --test-reporter=spec {folder}/schedules/schedules.test.mjs");
    Ok(test.env("PYTHON", python).run()?)
}

pub fn bench(sh: &Shell) -> Result<()> {
    tools::debian(sh, &["postgresql", "nginx-light"])?;
    let python = installed(sh)?;
    for name in ["calls", "imports", "waiting", "adapter", "streams", "pacer", "claims", "batches", "keys"] {
        cmd!(sh, "{python} benches/python/{name}.py").env("PYTHONPATH", "tests/services").quiet().run()?;
    }
    Ok(())
}

pub fn demo(sh: &Shell, gemini_urls: &[String]) -> Result<()> {
    /// The example's exit status when the run gave up.
    const GAVE_UP: i32 = 3;
    let python = installed(sh)?;
    let example = || cmd!(sh, "{python} -u examples/python/gemini.py").quiet();
    let stand_ins =
        gemini_urls.iter().map(|url| example().env("GEMINI_BASE_URL", url).env("GEMINI_API_KEY", "demo"));
    for call in stand_ins.chain(gemini_urls.is_empty().then(example)) {
        let status = std::process::Command::from(call).status()?;
        ensure!(matches!(status.code(), Some(0 | GAVE_UP)), "the Python example failed: {status}");
    }
    Ok(())
}
