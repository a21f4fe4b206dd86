//! The platforms that the wheel and the C library are built for.

use std::env::consts::{ARCH, OS};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell};

use crate::python::Environment;
use crate::tools::{conda, root, rust_target};

/// The oldest glibc that the packages load on, which is that of manylinux2014.
pub const GLIBC: &str = "2.17";

/// The variable that asks `cargo xtask dist` for the packages of arm64 too.
const ARM64: &str = "RITENTA_ARM64";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Platform {
    /// This machine, with its own linker.
    Host,
    /// Any Linux with glibc on this architecture.
    Glibc(&'static str),
    /// Any Linux with musl, such as Alpine.
    Musl(&'static str),
}

impl Platform {
    /// The one whose packages this machine installs.
    pub const USUAL: Self = match (cfg!(target_os = "linux"), cfg!(target_env = "musl")) {
        (true, false) => Self::Glibc(ARCH),
        (true, true) => Self::Musl(ARCH),
        _ => Self::Host,
    };

    /// Those that `cargo xtask dist` builds for.
    pub fn wanted(sh: &Shell) -> Vec<Self> {
        if !cfg!(target_os = "linux") {
            return vec![Self::Host];
        }
        let arm64 = sh.var_os(ARM64).filter(|_| ARCH != "aarch64").map(|_| "aarch64");
        [ARCH].into_iter().chain(arm64).flat_map(|arch| [Self::Glibc(arch), Self::Musl(arch)]).collect()
    }

    pub const fn arch(self) -> &'static str {
        match self {
            Self::Host => ARCH,
            Self::Glibc(arch) | Self::Musl(arch) => arch,
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Host => format!("{ARCH}-{OS}"),
            Self::Glibc(arch) => format!("{arch}-linux-gnu"),
            Self::Musl(arch) => format!("{arch}-linux-musl"),
        }
    }

    /// Where its packages go. `dist` itself has only those for this machine, so a pattern finds one of each.
    pub fn folder(self, sh: &Shell) -> Result<PathBuf> {
        let dist = root().join("dist");
        Ok(sh.create_dir(if self == Self::USUAL || self == Self::Host {
            dist
        } else {
            dist.join(self.name())
        })?)
    }

    /// Installs Rust's library for it and puts Zig on the shell's PATH. Gives Rust's name for it, unless it is the host.
    pub fn prepare(self, sh: &Shell) -> Result<Option<String>> {
        if self == Self::Host {
            return Ok(None);
        }
        let target = self.name().replace("-linux", "-unknown-linux");
        rust_target(sh, &target)?;
        let python = Environment::pinned(sh, "zig", "xtask/requirements-dist.txt")?.python();
        let bin = python.parent().context("a program is in a folder")?;
        sh.set_var("PATH", format!("{}:{}", bin.display(), sh.var("PATH")?));
        Ok(Some(target))
    }
}

/// A root folder with the oldest supported glibc and its headers, unless micromamba is missing.
pub fn old_glibc(sh: &Shell, arch: &str) -> Result<Option<PathBuf>> {
    let bin = conda(sh, &format!("sysroot_linux-{}={GLIBC}", arch.replace("x86_64", "64")))?;
    Ok(bin.map(|bin| bin.with_file_name(format!("{arch}-conda-linux-gnu/sysroot"))))
}

/// A command that runs its arguments on that glibc, under qemu if it is for another architecture.
pub fn on_old_glibc<'a>(sh: &'a Shell, sysroot: &Path, arch: &str) -> Cmd<'a> {
    let loader = sysroot.join(format!("lib64/ld-{GLIBC}.so"));
    let command = if arch == ARCH { sh.cmd(loader) } else { sh.cmd(format!("qemu-{arch}")).arg(loader) };
    command.arg("--library-path").arg(format!("{0}/lib64:{0}/usr/lib64", sysroot.display()))
}
