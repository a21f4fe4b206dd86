//! The files that are written from the core's tables, and the check that they are current.

use anyhow::{Result, bail};
use ritenta::host::{Dialect, Shape, row};
use ritenta::{BreakerState, Domain, Kind, PolicyOption, Reason, WaitSource};
use xshell::Shell;

const NOTICE: &str = "Written by `cargo xtask generate` from the tables in core/. Do not edit.";

/// An enum that TypeScript and Python have: its name there, what it is, and the names of its variants.
struct Names(&'static str, &'static str, Vec<&'static str>);

macro_rules! variants {
    ($enum:ty) => {
        <$enum>::ALL.iter().map(|each| each.name()).collect()
    };
}

fn enums() -> [Names; 5] {
    [
        Names("Kind", "What a failure says about the call's effect.", variants!(Kind)),
        Names("Reason", "Why a run stopped.", variants!(Reason)),
        Names("WaitSource", "Who set a wait.", variants!(WaitSource)),
        Names("BreakerState", "Whether a breaker lets calls through.", variants!(BreakerState)),
        Names("Domain", "Whose error code it is.", variants!(Domain)),
    ]
}

fn files() -> [(&'static str, String); 4] {
    [
        ("bindings-wasm/src/base/option-types.ts", typescript()),
        ("bindings-python/python/ritenta/_policy_options.py", python()),
        ("playground/src/options.json", playground()),
        ("docs/options.md", page()),
    ]
}

pub fn write(sh: &Shell) -> Result<()> {
    files().iter().try_for_each(|(path, text)| Ok(sh.write_file(path, text)?))
}

pub fn check(sh: &Shell) -> Result<()> {
    files().iter().try_for_each(|(path, text)| compare(sh, path, text))
}

/// Fails unless the committed file holds this text.
pub fn compare(sh: &Shell, path: &str, text: &str) -> Result<()> {
    if sh.read_file(path)? != text {
        bail!("{path} is out of date: run `cargo xtask generate`, and read the difference");
    }
    Ok(())
}

fn options(in_class: bool) -> impl Iterator<Item = PolicyOption> {
    PolicyOption::ALL.iter().copied().filter(move |option| row(*option).in_class == in_class)
}

pub fn description(option: PolicyOption) -> String {
    match row(option).default {
        "" => row(option).meaning.into(),
        default => format!("{} Default: {default}.", row(option).meaning),
    }
}

fn quoted(variants: &[&str], separator: &str) -> String {
    variants.iter().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(separator)
}

fn typescript() -> String {
    let field = |option: PolicyOption| {
        let kind = match row(option).shape {
            Shape::Attempts => "number | \"unlimited\"",
            Shape::Backoff => "\"exponential\" | \"linear\" | \"constant\"",
            Shape::Factor => "number",
            Shape::Wait | Shape::Limit => "Duration",
            Shape::Waits => "readonly Duration[]",
            Shape::Jitter => "\"none\" | \"full\" | \"equal\" | \"decorrelated\" | (string & {})",
            Shape::Classes => "Readonly<Record<string, ClassOptions>>",
            Shape::Refusal => "\"stop\" | \"wait\"",
        };
        format!("  /** {} */\n  {}?: {kind} | undefined;\n", description(option), option.name())
    };
    let union = |Names(name, about, variants): Names| {
        format!("\n/** {about} */\nexport type {name} = {};\n", quoted(&variants, " | "))
    };
    format!(
        "// {NOTICE}\n\n/** Milliseconds, or text with units such as `\"1.5s\"` or `\"2m30s\"`. */\n\
         export type Duration = number | string;\n\n\
         /** The options that a class of failures may override. */\nexport interface ClassOptions {{\n{}}}\n\n\
         /** The options of a policy. */\nexport interface PolicyOptions extends ClassOptions {{\n{}}}\n{}",
        options(true).map(field).collect::<String>(),
        options(false).map(field).collect::<String>(),
        enums().map(union).concat(),
    )
}

fn python() -> String {
    let field = |option: PolicyOption| {
        let kind = match row(option).shape {
            Shape::Attempts => "int | Literal[\"unlimited\"]",
            Shape::Backoff => "Literal[\"exponential\", \"linear\", \"constant\"]",
            Shape::Factor => "float",
            Shape::Wait | Shape::Limit => "Duration",
            Shape::Waits => "Sequence[Duration]",
            Shape::Jitter => "str",
            Shape::Classes => "Mapping[str, ClassOptions]",
            Shape::Refusal => "Literal[\"stop\", \"wait\"]",
        };
        let spell = |text: String, other: &PolicyOption| {
            text.replace(other.name(), &Dialect::Python.spell(other.name()))
        };
        let text = format!("    {}: {kind} | None\n    \"\"\"{}\"\"\"\n", option.name(), description(option));
        PolicyOption::ALL.iter().fold(text, spell)
    };
    let literal = |Names(name, about, variants): Names| {
        format!("\n{name}: TypeAlias = Literal[{}]\n\"\"\"{about}\"\"\"\n", quoted(&variants, ", "))
    };
    format!(
        "\"\"\"{NOTICE}\"\"\"\n\nfrom collections.abc import Mapping, Sequence\nfrom datetime import timedelta\n\
         from typing import Literal, TypeAlias, TypedDict\n\nDuration: TypeAlias = float | str | timedelta\n\
         \"\"\"Seconds, a timedelta, or text with units such as \"1.5s\" or \"2m30s\".\"\"\"\n{}\n\n\
         class ClassOptions(TypedDict, total=False):\n    \"\"\"The options that a class of failures may override.\"\"\"\n\n{}\n\n\
         class PolicyOptions(ClassOptions, total=False):\n    \"\"\"The options of a policy.\"\"\"\n\n{}",
        enums().map(literal).concat(),
        options(true).map(field).collect::<String>(),
        options(false).map(field).collect::<String>(),
    )
}

fn playground() -> String {
    let field = |option: &PolicyOption| {
        let (name, row) = (option.name(), row(*option));
        let shape = format!("{:?}", row.shape);
        serde_json::json!({ "name": name, "shape": shape, "default": row.default, "meaning": row.meaning })
    };
    format!("{:#}\n", PolicyOption::ALL.iter().map(field).collect::<serde_json::Value>())
}

fn page() -> String {
    let line = |option: &PolicyOption| {
        let (name, row) = (option.name(), row(*option));
        let default = if row.default.is_empty() { "none".into() } else { format!("`{}`", row.default) };
        format!("| `{name}` | {default} | {} | {} |\n", if row.in_class { "yes" } else { "no" }, row.meaning)
    };
    let table: String = PolicyOption::ALL.iter().map(line).collect();
    format!(
        "<!-- {NOTICE} The prose is in xtask/src/options.md. -->\n{}",
        include_str!("options.md").replace("TABLE\n", &table)
    )
}
