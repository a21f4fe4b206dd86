//! The C tests on other platforms, each cross-compiled and run under an emulator from Debian.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use super::{compiler_among, vectors};
use crate::ceilings;
use crate::tools::{debian, root, rust_target};

const VECTORS: [&str; 2] = ["bindings-c/tests/vectors.c", "bindings-c/tests/scenarios.c"];

/// Ritenta's static library for one platform, with all that it takes to build a program there.
struct Toolchain {
    target: &'static str,
    /// What the names of its GNU tools start with.
    prefix: &'static str,
    flags: Vec<String>,
}

impl Toolchain {
    /// Builds the library. `flags` follow it on the compiler's command line.
    fn new(sh: &Shell, target: &'static str, prefix: &'static str, flags: &str) -> Result<Self> {
        rust_target(sh, target)?;
        let is_bare = flags.contains("RITENTA_BARE");
        let build = is_bare.then_some(["--profile=bare", "--no-default-features"]).into_iter().flatten();
        let folder = if is_bare { "bare" } else { "debug" };
        cmd!(sh, "cargo rustc --quiet -p ritenta-c --crate-type staticlib --target {target} {build...}")
            .run()?;
        let own = [
            "-Ibindings-c/include".into(),
            vectors::write(sh)?,
            format!("target/{target}/{folder}/libritenta.a"),
        ];
        Ok(Self {
            target,
            prefix,
            flags: own.into_iter().chain(flags.split_whitespace().map(String::from)).collect(),
        })
    }

    fn folder(&self, sh: &Shell) -> Result<PathBuf> {
        Ok(sh.create_dir(root().join("target/c").join(self.target))?)
    }

    fn compiler<'a>(&self, sh: &'a Shell, source: &str) -> Cmd<'a> {
        compiler_among(sh, [&format!("{}-gcc", self.prefix), &format!("{}-g++", self.prefix)], source)
    }

    fn compile(&self, sh: &Shell, source: &str, more: &[&str]) -> Result<PathBuf> {
        let program = self.folder(sh)?.join("test.exe");
        self.compiler(sh, source).args(&self.flags).args(more).arg("-o").arg(&program).run()?;
        Ok(program)
    }
}

/// Runs the bare build on a Cortex-M3, and checks what it takes of flash and of the stack.
pub fn cortex_m(sh: &Shell) -> Result<()> {
    debian(sh, &["gcc-arm-none-eabi", "libnewlib-arm-none-eabi", "qemu-system-arm"])?;
    // With rdimon, the C library prints and exits through the emulator.
    let flags = "-DRITENTA_BARE -mcpu=cortex-m3 -mthumb -Os --specs=rdimon.specs bindings-c/tests/cortex_m/reset.c \
                 -Wl,--gc-sections,--undefined=reset_table,--section-start=.reset=0,-z,noexecstack";
    let toolchain = Toolchain::new(sh, "thumbv7m-none-eabi", "arm-none-eabi", flags)?;
    let emulate = |source: &str| -> Result<Cmd<'_>> {
        let program = toolchain.compile(sh, source, &[])?;
        let machine =
            "-machine mps2-an385 -display none -serial none -monitor none -nic none -semihosting".split(' ');
        Ok(cmd!(sh, "qemu-system-arm {machine...} -kernel {program}").quiet())
    };
    for source in VECTORS {
        emulate(source)?.run()?;
    }
    let stacks = emulate("bindings-c/tests/cortex_m/stack.c")?.read()?;
    for job in
        ["build a policy", "drive a run", "drive a call", "drive a call with a pacer", "cover an outage"]
    {
        let size = stacks.lines().find_map(|line| line.strip_prefix(job)?.strip_prefix(": "));
        let size = size.with_context(|| format!("no stack was measured to {job}:\n{stacks}"))?;
        ceilings::check(sh, &format!("Cortex-M3: stack to {job}"), size.parse()?)?;
    }

    let flash = |source: &str, more: &[&str]| -> Result<u64> {
        let program = toolchain.compile(sh, source, more)?;
        let sizes = cmd!(sh, "arm-none-eabi-size {program}").read()?;
        let row = sizes.lines().nth(1).context("size printed no row")?;
        row.split_whitespace().take(2).map(|size| Ok(size.parse::<u64>()?)).sum()
    };
    sh.write_file("target/c/empty.c", "int main(void) { return 0; }\n")?;
    let (empty, deciding) = (flash("target/c/empty.c", &[])?, "bindings-c/tests/deciding.c");
    let call = "-Wl,-u,ritenta_call_init,-u,ritenta_call_poll,-u,ritenta_call_handle";
    for (name, kept) in [
        ("a policy and a run", &[][..]),
        ("a call", &[call]),
        ("a call with a pacer", &[call, "-Wl,-u,ritenta_pacer_init"]),
    ] {
        ceilings::check(sh, &format!("Cortex-M3: flash for {name}"), flash(deciding, kept)? - empty)?;
    }
    Ok(())
}

pub fn arm64(sh: &Shell) -> Result<()> {
    debian(sh, &["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross", "qemu-user"])?;
    let toolchain =
        Toolchain::new(sh, "aarch64-unknown-linux-gnu", "aarch64-linux-gnu", "-lpthread -ldl -lm")?;
    for source in VECTORS.into_iter().chain(["bindings-c/tests/call.c", "bindings-c/tests/tour.c"]) {
        let program = toolchain.compile(sh, source, &[])?;
        cmd!(sh, "qemu-aarch64 -L /usr/aarch64-linux-gnu {program}").quiet().run()?;
    }
    Ok(())
}

pub fn windows(sh: &Shell) -> Result<()> {
    debian(sh, &["g++-mingw-w64-x86-64-posix", "wine", "wine64"])?;
    let flags = "-static -Wl,--gc-sections -lntdll -luserenv -lws2_32 -ldbghelp";
    let toolchain = Toolchain::new(sh, "x86_64-pc-windows-gnu", "x86_64-w64-mingw32", flags)?;
    let library = toolchain.folder(sh)?.join("bcryptprimitives.dll");
    let compile = toolchain.compiler(sh, "bindings-c/tests/wine/bcryptprimitives.c");
    compile.args(["-shared", "-o"]).arg(library).run()?;
    sh.set_var("WINEPREFIX", root().join("target/wine"));
    sh.set_var("WINEDEBUG", "-all,err+module");
    // Wine would otherwise offer to download its .NET and its browser.
    sh.set_var("WINEDLLOVERRIDES", "mscoree=;mshtml=");
    for source in VECTORS.into_iter().chain(["bindings-c/tests/results.cpp", "bindings-c/tests/retry.cpp"]) {
        let program = toolchain.compile(sh, source, &["-O0"])?;
        cmd!(sh, "wine {program}").quiet().run()?;
    }
    Ok(())
}
