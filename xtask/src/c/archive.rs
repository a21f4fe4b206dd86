//! The archive that C users unpack: headers, libraries, and files for pkg-config and CMake.

use std::env::consts::{ARCH, OS};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::tools::{copy_folder, root};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What cargo calls the static and the shared library, and the name that programs load the shared one by.
const NAMES: [&str; 3] = if cfg!(windows) {
    ["ritenta.lib", "ritenta.dll", "ritenta.dll"]
} else if cfg!(target_os = "macos") {
    ["libritenta.a", "libritenta.dylib", "libritenta.1.dylib"]
} else {
    ["libritenta.a", "libritenta.so", "libritenta.so.2"]
};

fn name() -> String {
    format!("libritenta-{VERSION}-{ARCH}-{OS}")
}

pub fn dist(sh: &Shell) -> Result<PathBuf> {
    let name = name();
    tree(sh)?;
    // Relative paths, since GNU tar takes a Windows drive letter for a host.
    sh.create_dir("dist")?;
    cmd!(sh, "tar -czf dist/{name}.tar.gz -C target/c {name}").run()?;
    Ok(root().join(format!("dist/{name}.tar.gz")))
}

/// The archive's contents, built once in each process.
pub fn tree(sh: &Shell) -> Result<&'static Path> {
    static TREE: OnceLock<PathBuf> = OnceLock::new();
    if let Some(tree) = TREE.get() {
        return Ok(tree);
    }
    let (_root, tree) = (sh.push_dir(root()), root().join("target/c").join(name()));
    sh.remove_path(&tree)?;
    let system_libraries = libraries(sh, &sh.create_dir(tree.join("lib"))?)?;
    copy_folder(sh, &root().join("bindings-c/include"), &tree.join("include"))?;
    for license in ["LICENSE-APACHE", "LICENSE-MIT"] {
        sh.copy_file(license, &tree)?;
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
    Ok(TREE.get_or_init(|| tree))
}

/// Builds the libraries into `lib`, and gives the system libraries that the static one needs.
fn libraries(sh: &Shell, lib: &Path) -> Result<Vec<String>> {
    let [archive, shared, loaded] = NAMES;
    let (release, needs) = (root().join("target/release"), root().join("target/release/ritenta-c.needs"));
    cmd!(sh, "cargo rustc --quiet -p ritenta-c --release -- --print native-static-libs={needs}").run()?;
    sh.copy_file(release.join(archive), lib)?;
    sh.copy_file(release.join(shared), lib.join(loaded))?;
    if cfg!(windows) {
        sh.copy_file(release.join("ritenta.dll.lib"), lib)?;
    } else {
        cmd!(sh, "ln -s {loaded} {lib}/{shared}").quiet().run()?;
    }

    cmd!(sh, "cargo rustc --quiet -p ritenta-c --profile bare --no-default-features --crate-type staticlib")
        .run()?;
    sh.copy_file(
        root().join("target/bare").join(archive),
        lib.join(archive.replace("ritenta", "ritenta_bare")),
    )?;

    // A C compiler adds its own runtime, and naming that would break a fully static link.
    let own = |library: &&str| matches!(*library, "-lc" | "-lgcc_s") || library.starts_with('/');
    Ok(sh.read_file(needs)?.split_whitespace().filter(|library| !own(library)).map(String::from).collect())
}
