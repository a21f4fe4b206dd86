//! The archive that C users unpack: headers, libraries, and files for pkg-config and CMake.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::platform::{GLIBC, Platform};
use crate::tools::{self, copy_folder, debian, root};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What cargo calls the static and the shared library, and the name that programs load the shared one by.
const NAMES: [&str; 3] = if cfg!(windows) {
    ["ritenta.lib", "ritenta.dll", "ritenta.dll"]
} else if cfg!(target_os = "macos") {
    ["libritenta.a", "libritenta.dylib", "libritenta.2.dylib"]
} else {
    ["libritenta.a", "libritenta.so", "libritenta.so.2"]
};

/// Writes each platform's archive to `dist/`.
pub fn dist(sh: &Shell) -> Result<()> {
    for platform in Platform::wanted(sh) {
        sh.copy_file(pack(sh, &build(platform)?)?, platform.folder(sh)?)?;
    }
    Ok(())
}

/// Writes the archive of a tree beside it.
pub fn pack(sh: &Shell, tree: &Path) -> Result<PathBuf> {
    // Relative paths, since GNU tar takes a Windows drive letter for a host.
    let (_folder, name) = (sh.push_dir(root().join("target/c")), tree.file_name().unwrap_or_default());
    cmd!(sh, "tar -czf {name}.tar.gz {name}").run()?;
    Ok(PathBuf::from(format!("{}.tar.gz", tree.display())))
}

/// The archive's contents for this machine, built once in each process.
pub fn tree() -> Result<&'static Path> {
    static TREE: OnceLock<PathBuf> = OnceLock::new();
    if let Some(tree) = TREE.get() {
        return Ok(tree);
    }
    let tree = build(Platform::Host)?;
    Ok(TREE.get_or_init(|| tree))
}

/// Builds the archive's contents, and gives their folder.
pub fn build(platform: Platform) -> Result<PathBuf> {
    let sh = &tools::shell()?;
    let tree = root().join(format!("target/c/libritenta-{VERSION}-{}", platform.name()));
    sh.remove_path(&tree)?;
    let system_libraries = libraries(sh, platform, &sh.create_dir(tree.join("lib"))?)?;
    copy_folder(sh, &root().join("bindings-c/include"), &tree.join("include"))?;
    for file in ["LICENSE-APACHE", "LICENSE-MIT", "bindings-c/packaging/CMakeLists.txt"] {
        sh.copy_file(file, &tree)?;
    }
    for (folder, file) in [
        ("pkgconfig", "ritenta.pc"),
        ("cmake/ritenta", "ritenta-config.cmake"),
        ("cmake/ritenta", "ritenta-config-version.cmake"),
    ] {
        let text = sh
            .read_file(Path::new("bindings-c/packaging").join(file))?
            .replace("@VERSION@", VERSION)
            .replace("@STATIC@", NAMES[0])
            .replace("@SHARED@", NAMES[2])
            .replace("@SYSTEM_LIBRARIES@", &system_libraries.join(" "))
            .replace("@SYSTEM_LIST@", &system_libraries.join(";"));
        sh.write_file(tree.join("lib").join(folder).join(file), text)?;
    }
    Ok(tree)
}

/// Builds the libraries into `lib`, and gives the system libraries that the static one needs.
fn libraries(sh: &Shell, platform: Platform, lib: &Path) -> Result<Vec<String>> {
    let [archive, shared, loaded] = NAMES;
    let target = platform.prepare(sh)?;
    let built = root().join("target").join(target.as_deref().unwrap_or_default());
    let cargo = || match (&target, platform) {
        (Some(target), Platform::Glibc(_)) => cmd!(sh, "cargo-zigbuild rustc --target {target}.{GLIBC}"),
        (Some(target), _) => cmd!(sh, "cargo-zigbuild rustc --target {target}"),
        (None, _) => cmd!(sh, "cargo rustc"),
    };
    let common = ["--quiet", "--locked", "--package=ritenta-c"];
    let (release, needs) = (built.join("release"), built.join("release/ritenta-c.needs"));
    let print_needs = format!("--print=native-static-libs={}", needs.display());
    cargo().args(common).args(["--release", "--", &print_needs]).run()?;
    let mut parts = vec![release.join(archive)];
    if let (Some(target), Platform::Musl(_)) = (&target, platform) {
        // A compiler for musl need not have an unwinder, so the library brings Rust's.
        let libraries = cmd!(sh, "rustc --print target-libdir --target {target}").read()?;
        parts.push(Path::new(&libraries).join("self-contained/libunwind.a"));
    }
    static_library(sh, platform, &parts, &lib.join(archive))?;
    sh.copy_file(release.join(shared), lib.join(loaded))?;
    if cfg!(windows) {
        sh.copy_file(release.join("ritenta.dll.lib"), lib)?;
    } else {
        cmd!(sh, "ln -s {loaded} {lib}/{shared}").quiet().run()?;
    }

    cargo().args(common).args(["--profile=bare", "--no-default-features", "--crate-type=staticlib"]).run()?;
    let bare = lib.join(archive.replace("ritenta", "ritenta_bare"));
    static_library(sh, platform, &[built.join("bare").join(archive)], &bare)?;

    // A C compiler adds its own runtime, and naming that would break a fully static link.
    let own = |library: &&str| matches!(*library, "-lc" | "-lgcc_s") || library.starts_with('/');
    Ok(sh.read_file(needs)?.split_whitespace().filter(|library| !own(library)).map(String::from).collect())
}

/// On Linux, this hides every name but ours. Elsewhere it is Rust's own archive.
fn static_library(sh: &Shell, platform: Platform, parts: &[PathBuf], library: &Path) -> Result<()> {
    if !cfg!(target_os = "linux") {
        return Ok(sh.copy_file(&parts[0], library)?);
    }
    let (arch, prelink) =
        (platform.arch(), cmd!(sh, "sh bindings-c/packaging/prelink.sh {library} {parts...}"));
    if arch == ARCH {
        return Ok(prelink.run()?);
    }
    debian(sh, &[&format!("binutils-{arch}-linux-gnu")])?;
    Ok(prelink.env("BINUTILS", format!("{arch}-linux-gnu-")).run()?)
}
