//! The C headers, which cbindgen writes from the crate's modules.

use anyhow::{Result, anyhow};
use xshell::Shell;

use super::constants;
use crate::generate::compare;
use crate::tools::root;

/// One header in `bindings-c/include/ritenta`.
struct Header {
    name: &'static str,
    job: &'static str,
    /// The other headers that it needs.
    needs: &'static [&'static str],
    modules: &'static [&'static str],
    /// What stands before the declarations of those modules.
    constants: fn() -> String,
    /// The bare build has none of it.
    is_hosted: bool,
}

const PLAIN: Header =
    Header { name: "", job: "", needs: &[], modules: &[], constants: String::new, is_hosted: false };

const HEADERS: &[Header] = &[
    Header {
        name: "status",
        job: "How a function fails",
        modules: &["crossing", "status"],
        constants: || "#ifndef RITENTA_BARE\n#define RITENTA_HOSTED\n#endif\n\n".into(),
        ..PLAIN
    },
    Header {
        name: "names",
        job: "The kinds of failure, the reasons to stop, and the other named numbers",
        modules: &["names"],
        constants: constants::names,
        ..PLAIN
    },
    Header {
        name: "policy",
        job: "Building a policy, and planning with it",
        needs: &["status"],
        modules: &["policy"],
        constants: constants::options,
        ..PLAIN
    },
    Header {
        name: "run",
        job: "A run, for a loop that makes one attempt at a time",
        needs: &["names", "policy"],
        modules: &["run"],
        ..PLAIN
    },
    Header {
        name: "platform",
        job: "The clocks, the sleep and the seed",
        needs: &["status"],
        modules: &["platform"],
        is_hosted: true,
        ..PLAIN
    },
    Header {
        name: "documents",
        job: "Policies as JSON, and saved runs",
        needs: &["run"],
        modules: &["documents"],
        is_hosted: true,
        ..PLAIN
    },
    Header {
        name: "reply",
        job: "Reading HTTP replies and error codes",
        needs: &["run"],
        modules: &["reply"],
        ..PLAIN
    },
    Header {
        name: "shared",
        job: "The objects that runs and calls share",
        needs: &["run"],
        modules: &["shared", "limits", "hedger", "targets"],
        ..PLAIN
    },
    Header {
        name: "call",
        job: "A call, for an event loop, with limits, failover, hedging and streams",
        needs: &["reply", "shared"],
        modules: &["action", "event", "context", "call"],
        ..PLAIN
    },
    Header { name: "layers", job: "Calls inside calls", needs: &["call"], modules: &["layers"], ..PLAIN },
    Header {
        name: "scanner",
        job: "Reading a stream of server-sent events",
        needs: &["call"],
        modules: &["scanner"],
        is_hosted: true,
        ..PLAIN
    },
    Header {
        name: "idempotency",
        job: "Receiving a request once",
        needs: &["status"],
        modules: &["idempotency"],
        ..PLAIN
    },
];

pub fn generate(sh: &Shell) -> Result<()> {
    HEADERS.iter().try_for_each(|header| Ok(sh.write_file(header.path(), header.text(sh)?)?))
}

pub fn check(sh: &Shell) -> Result<()> {
    HEADERS.iter().try_for_each(|header| compare(sh, &header.path(), &header.text(sh)?))
}

impl Header {
    fn path(&self) -> String {
        format!("bindings-c/include/ritenta/{}.h", self.name)
    }

    fn text(&self, sh: &Shell) -> Result<String> {
        let guard = format!("RITENTA_{}_H", self.name.to_uppercase());
        let mut text = format!(
            "// {}.\n\
             // ritenta.h includes this, and states the conventions. Written by `cargo xtask generate`: do not edit.\n\
             #ifndef {guard}\n#define {guard}\n\n#include <stddef.h>\n#include <stdint.h>\n\n",
            self.job
        );
        for name in self.needs {
            text += &format!("#include \"{name}.h\"\n");
        }
        let mut body = (self.constants)() + self.declarations(sh)?.trim();
        if self.is_hosted {
            body = format!("#ifdef RITENTA_HOSTED\n\n{body}\n\n#endif");
        }
        Ok(format!("{}\n\n{body}\n\n#endif\n", text.trim_end()))
    }

    fn declarations(&self, sh: &Shell) -> Result<String> {
        let mut config = cbindgen::Config::from_file(root().join("bindings-c/cbindgen.toml"))
            .map_err(|error| anyhow!(error))?;
        let mut builder = cbindgen::Builder::new();
        for module in self.modules {
            let source = root().join(format!("bindings-c/src/{module}.rs"));
            // cbindgen would leave out a type that no function of these modules takes.
            for line in sh.read_file(&source)?.lines() {
                if let ["pub", "struct" | "enum" | "type", name, ..] = line.split(' ').collect::<Vec<_>>()[..]
                {
                    config.export.include.push(name.into());
                }
            }
            builder = builder.with_src(source);
        }
        let mut text = Vec::new();
        builder.with_config(config).generate()?.write(&mut text);
        Ok(String::from_utf8(text)?)
    }
}
