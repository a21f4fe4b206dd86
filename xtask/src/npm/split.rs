//! Cutting the client's wasm module into a base and parts, so that a program loads only the code that it can reach.
//!
//! The base has the memory, the tables, and all the code that its own exports reach. A part has the rest of what its
//! exports reach, and imports everything else from the base. So no code of the base is repeated.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use walrus::passes::gc;
use walrus::{ExportItem, FunctionKind, GlobalKind, ImportKind, ImportedFunction, Module, ModuleConfig};
use xshell::Shell;

/// An export belongs to the part with whose name it starts, and otherwise to the base.
const PARTS: [&str; 5] = ["batch", "http", "limits", "plans", "streams"];
const BASE: &str = "base";

fn part_of(export: &str) -> &'static str {
    let name = export.trim_start_matches("__wbg_").to_lowercase();
    PARTS.into_iter().find(|part| name.starts_with(part)).unwrap_or(BASE)
}

/// The whole module, with only the exports of one part.
fn with_exports_of(part: &str, whole: &[u8]) -> Result<Module> {
    let mut module =
        ModuleConfig::new().generate_name_section(false).generate_producers_section(false).parse(whole)?;
    let others: Vec<_> = module
        .exports
        .iter()
        .filter(|export| part_of(&export.name) != part)
        .map(|export| export.id())
        .collect();
    for export in others {
        module.exports.delete(export);
    }
    Ok(module)
}

/// Everything that a part can import from the base, by the name under which it does. Two readings of one module give
/// the same names.
fn shareable(module: &Module) -> Vec<(String, ExportItem)> {
    let functions =
        module.funcs.iter_local().map(|(id, _)| (format!("f{}", id.index()), ExportItem::Function(id)));
    let globals = module.globals.iter().map(|each| (format!("g{}", each.id().index()), each.id().into()));
    let tables = module.tables.iter().map(|each| (format!("t{}", each.id().index()), each.id().into()));
    let memories = module.memories.iter().map(|each| (format!("m{}", each.id().index()), each.id().into()));
    functions.chain(globals).chain(tables).chain(memories).collect()
}

fn import_from_base(module: &mut Module, name: &str, item: ExportItem) {
    let mut import = |kind: ImportKind| module.imports.add(BASE, name, kind);
    match item {
        ExportItem::Function(id) => {
            let function = module.funcs.get_mut(id);
            function.kind =
                FunctionKind::Import(ImportedFunction { import: import(id.into()), ty: function.ty() });
        }
        ExportItem::Global(id) => module.globals.get_mut(id).kind = GlobalKind::Import(import(id.into())),
        ExportItem::Table(id) => {
            let table = module.tables.get_mut(id);
            table.import = Some(import(id.into()));
            for segment in std::mem::take(&mut table.elem_segments) {
                module.elements.delete(segment);
            }
        }
        ExportItem::Memory(id) => {
            let memory = module.memories.get_mut(id);
            memory.import = Some(import(id.into()));
            for segment in std::mem::take(&mut memory.data_segments) {
                module.data.delete(segment);
            }
        }
        ExportItem::Tag(_) => unreachable!("the module has no exceptions"),
    }
}

/// Reads `client_bg.wasm` and its glue from a folder. For the base and each part, it writes `NAME_bg.wasm`, and
/// `NAME.js` with the glue of its exports. `imports.js` has the glue that they call.
pub fn split(sh: &Shell, folder: &Path) -> Result<()> {
    let whole = sh.read_binary_file(folder.join("client_bg.wasm"))?;
    let mut base = with_exports_of(BASE, &whole)?;
    gc::run(&mut base);
    let in_base: BTreeSet<String> = shareable(&base).into_iter().map(|(name, _)| name).collect();

    let mut imported = BTreeSet::new();
    for name in PARTS {
        let mut part = with_exports_of(name, &whole)?;
        part.start = None;
        for (name, item) in shareable(&part).into_iter().filter(|(name, _)| in_base.contains(name)) {
            import_from_base(&mut part, &name, item);
        }
        gc::run(&mut part);
        imported.extend(part.imports.iter().map(|import| import.name.clone()));
        sh.write_file(folder.join(format!("{name}_bg.wasm")), part.emit_wasm())?;
    }
    for (name, item) in shareable(&base).into_iter().filter(|(name, _)| imported.contains(name)) {
        base.exports.add(&name, item);
    }
    sh.write_file(folder.join("base_bg.wasm"), base.emit_wasm())?;
    write_glue(sh, folder)
}

/// A part's functions lose the prefix that put them there. The glue serves one instance, and batches have their own,
/// so they get a copy of it.
fn write_glue(sh: &Shell, folder: &Path) -> Result<()> {
    let glue = sh.read_file(folder.join("client_bg.js"))?;
    let declared = glue.lines().filter_map(|line| line.strip_prefix("export ")?.split([' ', '(']).nth(1));
    let (imports, exports): (Vec<&str>, Vec<&str>) = declared.partition(|name| name.starts_with("__"));
    sh.write_file(folder.join("batch_bg.js"), &glue)?;
    for (name, source) in [("imports", "client_bg"), ("batch_imports", "batch_bg")] {
        let text = format!("export {{ {} }} from \"./{source}.js\";\n", imports.join(", "));
        sh.write_file(folder.join(format!("{name}.js")), text)?;
        sh.write_file(
            folder.join(format!("{name}.d.ts")),
            "export function __wbg_set_wasm(exports: object): void;\n",
        )?;
    }
    for part in PARTS.into_iter().chain([BASE]) {
        let is_batch = part == "batch";
        let own = exports.iter().filter(|name| part_of(name) == part || (is_batch && **name == "layout"));
        let names: Vec<String> =
            own.map(|name| format!("{name} as {}", name.trim_start_matches(&format!("{part}_")))).collect();
        for (ending, source) in [("js", if is_batch { "batch_bg" } else { "client_bg" }), ("d.ts", "client")]
        {
            let text = format!("export {{ {} }} from \"./{source}.js\";\n", names.join(", "));
            sh.write_file(folder.join(format!("{part}.{ending}")), text)?;
        }
    }
    Ok(())
}
