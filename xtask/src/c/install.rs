//! Building a user's programs outside the checkout, in each way that the docs show.

use std::env::consts::ARCH;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::json;
use xshell::{Cmd, Shell, cmd};

use super::{archive, compiler};
use crate::faults::Faults;
use crate::platform::{GLIBC, Platform, old_glibc, on_old_glibc};
use crate::tools::{copy_folder, debian, repository, root};

const CONSUMER: &str = "tests/install/c";
/// Another Rust static library, which brings a standard library of its own.
const NEIGHBOUR: &str =
    "#[no_mangle] pub extern \"C\" fn neighbour_digits(number: u32) -> usize { number.to_string().len() }";

fn check_consumer(program: Cmd<'_>) -> Result<()> {
    let said = program.read()?;
    ensure!(said == concat!(env!("CARGO_PKG_VERSION"), ": 3 calls"), "{program} said {said:?}");
    Ok(())
}

fn check_linking(sh: &Shell, program: &Path, is_shared: bool) -> Result<()> {
    check_consumer(sh.cmd(program))?;
    let needs_library = cmd!(sh, "readelf --dynamic {program}").read()?.contains("[libritenta.so.2]");
    ensure!(needs_library == is_shared, "{} is linked to the wrong library", program.display());
    Ok(())
}

/// With find_package, FetchContent and pkg-config, from the released archive once it was unpacked and then moved.
pub fn from_the_archive(sh: &Shell) -> Result<()> {
    debian(sh, &["cmake", "make", "pkg-config"])?;
    let (archive, outside) = (archive::pack(sh, &archive::build(Platform::USUAL)?)?, sh.create_temp_dir()?);
    let (outside, prefix) = (outside.path(), outside.path().join("moved"));
    sh.change_dir(outside);
    sh.create_dir("unpacked")?;
    cmd!(sh, "tar -xzf {archive} -C unpacked --strip-components=1").run()?;
    std::fs::rename(outside.join("unpacked"), &prefix)?;
    copy_folder(sh, &root().join(CONSUMER), &outside.join("consumer"))?;

    for (folder, setting, path) in [("found", "CMAKE_PREFIX_PATH", &prefix), ("fetched", "ARCHIVE", &archive)]
    {
        cmd!(sh, "cmake -S consumer -B {folder} -D{setting}={path}").ignore_stdout().run()?;
        cmd!(sh, "cmake --build {folder} --parallel 2").ignore_stdout().run()?;
    }
    sh.set_var("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig"));
    let mut count = 0;
    for language in ["c", "cpp"] {
        for (library, query, link) in [("ritenta", None, None), ("static", Some("--static"), Some("-static"))]
        {
            let name = format!("{language}-{library}");
            let flags = cmd!(sh, "pkg-config --cflags --libs {query...} ritenta").read()?;
            let compile = compiler(sh, &format!("consumer/main.{language}")).args(flags.split_whitespace());
            compile.args(link).args(["-o", &name]).ignore_stderr().run()?;
            for folder in [".", "found", "fetched"] {
                check_linking(sh, &outside.join(folder).join(&name), query.is_none())?;
                count += 1;
            }
        }
    }

    sh.write_file("neighbour.rs", NEIGHBOUR)?;
    cmd!(sh, "rustc --crate-type staticlib -O neighbour.rs").run()?;
    let compile = compiler(sh, "consumer/neighbour.c").arg("-Imoved/include");
    compile.args(["moved/lib/libritenta.a", "-lm", "libneighbour.a", "-o", "neighbour"]).run()?;
    cmd!(sh, "./neighbour").run()?;
    println!("{} passed, 0 failed", count + 1);
    Ok(())
}

/// A new CMake project takes the library from a git URL, and makes the Gemini call with one command.
pub fn from_git(sh: &Shell) -> Result<()> {
    debian(sh, &["cmake", "make", "libcurl4-openssl-dev"])?;
    let (outside, faults) = (sh.create_temp_dir()?, Faults::start()?);
    let repository = repository(sh, outside.path())?;
    copy_folder(sh, &root().join("tests/install/cmake-git"), &outside.path().join("project"))?;
    sh.copy_file("examples/c/gemini.c", outside.path().join("project"))?;
    sh.change_dir(outside.path());

    let replies = json!([{"gemini": "overloaded"}, {"gemini": "ok"}]);
    let (url, log) = faults.script(&json!({ "replies": replies }))?;
    let build = cmd!(sh, "ctest --build-and-test project build --build-generator 'Unix Makefiles'");
    let options = ["--build-options", &format!("-DRITENTA_URL=file://{}", repository.display())];
    let call = build.args(options).args(["--test-command", "gemini"]);
    call.env("GEMINI_BASE_URL", url).env("GEMINI_API_KEY", "stand-in").env("no_proxy", "*").run()?;
    let requests = Faults::log(&log)?["requests"].as_array().map(Vec::len);
    ensure!(requests == Some(2), "the example made {requests:?} requests");
    println!("1 passed, 0 failed");
    Ok(())
}

/// Links each released library both ways, and runs it on the oldest glibc or on musl.
pub fn on_other_hosts(sh: &Shell) -> Result<()> {
    debian(sh, &["musl-tools", "qemu-user"])?;
    let program = sh.create_dir(root().join("target/c"))?.join("consumer");
    let mut count = 0;
    for platform in [Platform::Glibc(ARCH), Platform::Musl(ARCH), Platform::Glibc("aarch64")] {
        let (tree, arch) = (archive::build(platform)?, platform.arch());
        let shared = [format!("-L{}/lib", tree.display()), format!("-Wl,-rpath,{}/lib", tree.display())];
        let shared = [&shared[0], &shared[1], "-lritenta"];
        let archive = format!("{}/lib/libritenta.a", tree.display());
        for link in [&shared[..], &[&archive, "-lutil", "-lrt", "-lpthread", "-lm", "-ldl"]] {
            let (compile, run) = if platform == Platform::Musl(ARCH) {
                (cmd!(sh, "musl-gcc"), sh.cmd(&program))
            } else {
                let Some(sysroot) = old_glibc(sh, arch)? else { continue };
                // Debian's compiler would bring an unwinder that needs a newer glibc.
                platform.prepare(sh)?;
                let compile = cmd!(sh, "python -m ziglang cc -target {arch}-linux-gnu.{GLIBC} -lunwind");
                (compile, on_old_glibc(sh, &sysroot, arch).arg(&program))
            };
            let source = compile.arg(format!("{CONSUMER}/main.c")).arg("-I").arg(tree.join("include"));
            source.args(link).arg("-o").arg(&program).run()?;
            check_consumer(run)?;
            count += 1;
        }
    }
    println!("{count} passed, 0 failed");
    Ok(())
}
