//! Building, testing and measuring the wheel.

mod environment;
mod installs;

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::platform::Platform;
use crate::tools::{self, root};
pub use environment::Environment;
use environment::single_file;

pub const CHECKS: &[crate::tools::Part] = &[("python-lint", lint), ("python-unit", unit)];
pub const TESTS: &[crate::tools::Part] = &[
    ("python-lint", lint),
    ("python-stubs", stubs),
    ("python", test),
    ("python-mixed", mixed),
    ("schedules", schedules),
];
pub const SLOW: &[crate::tools::Part] = &[
    ("python-install", installs::test),
    ("python-hosts", installs::on_other_hosts),
    ("python-newest", newest),
];

const MANIFEST: [&str; 2] = ["--manifest-path", "bindings-python/Cargo.toml"];

/// Writes the sdist and each platform's wheel to `dist/`.
pub fn dist(sh: &Shell) -> Result<()> {
    sh.copy_file(sdist(sh)?, Platform::USUAL.folder(sh)?)?;
    for platform in Platform::wanted(sh) {
        sh.copy_file(build_wheel(platform)?, platform.folder(sh)?)?;
    }
    Ok(())
}

fn sdist(sh: &Shell) -> Result<PathBuf> {
    let (_root, built) = (sh.push_dir(root()), root().join("target/python/built/sdist"));
    let maturin = Environment::tools(sh)?.program("maturin");
    sh.remove_path(&built)?;
    let sdist = cmd!(sh, "{maturin} sdist {MANIFEST...} --out {built}").ignore_status().output()?;
    ensure!(sdist.status.success(), "the sdist failed: {}", String::from_utf8_lossy(&sdist.stderr));
    single_file(sh, &built, ".tar.gz")
}

fn build_wheel(platform: Platform) -> Result<PathBuf> {
    // A shell of its own keeps Zig's Python off the PATH of the caller's.
    let sh = &tools::shell()?;
    let tools = Environment::tools(sh)?;
    let (maturin, built) =
        (tools.program("maturin"), root().join("target/python/built").join(platform.name()));
    sh.remove_path(&built)?;
    let target = platform.prepare(sh)?;
    let build = cmd!(sh, "{maturin} build --release --locked --quiet {MANIFEST...} --out {built}");
    let compatibility = if matches!(platform, Platform::Musl(_)) { "musllinux_1_2" } else { "manylinux2014" };
    let build = match target {
        Some(target) => build.args(["--zig", "--compatibility", compatibility, "--target", &target]),
        None => build.arg("--interpreter").arg(tools.python()),
    };
    build.run()?;
    single_file(sh, &built, ".whl")
}

/// The wheel that is released for this machine, built once in each process.
fn wheel() -> Result<PathBuf> {
    static WHEEL: OnceLock<PathBuf> = OnceLock::new();
    if let Some(wheel) = WHEEL.get() {
        return Ok(wheel.clone());
    }
    let wheel = build_wheel(Platform::USUAL)?;
    Ok(WHEEL.get_or_init(|| wheel).clone())
}

/// The Python of the tools' environment, with the built wheel installed in it.
pub fn installed(sh: &Shell) -> Result<PathBuf> {
    static DONE: OnceLock<()> = OnceLock::new();
    let tools = Environment::tools(sh)?;
    if DONE.get().is_none() {
        tools.install_wheel(sh, &wheel()?)?;
        DONE.get_or_init(|| ());
    }
    Ok(tools.python())
}

/// The Python of another environment, with the built wheel beside these requirements.
pub fn installed_beside(sh: &Shell, name: &str, requirements: &str) -> Result<PathBuf> {
    let environment = Environment::pinned(sh, name, requirements)?;
    environment.install_wheel(sh, &wheel()?)?;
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
    environment.install_wheel(sh, &wheel()?)?;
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
