//! The C constants that come from the core's tables.

use ritenta::call::{Idempotence, Moment};
use ritenta::host::{Dialect, Shape, row};
use ritenta::stream::Signal;
use ritenta::{BreakerState, Domain, Kind, PolicyOption, Reason, WaitSource};

use crate::generate::description;

const WIDTH: usize = 120;

/// The enums of options, by the type of their values. A class is named in the call that sets one of its options,
/// so `classes` itself needs no number.
const OPTIONS: [(&str, &str, &[Shape]); 5] = [
    ("count", "a count", &[Shape::Attempts]),
    ("duration", "a duration", &[Shape::Wait, Shape::Limit]),
    ("factor", "a number that may have a fraction", &[Shape::Factor]),
    ("list", "a list of durations", &[Shape::Waits]),
    ("word", "a word", &[Shape::Backoff, Shape::Jitter, Shape::Refusal]),
];

fn c_name(prefix: &str, name: &str) -> String {
    format!("RITENTA_{prefix}_{}", Dialect::Python.spell(name).replace('-', "_").to_uppercase())
}

fn comment(text: &str, indent: &str) -> String {
    let start = format!("{indent}// ");
    textwrap::fill(
        text.trim(),
        textwrap::Options::new(WIDTH).initial_indent(&start).subsequent_indent(&start),
    )
}

/// The enums of RITENTA_OPTION_*.
pub fn options() -> String {
    let mut text = String::new();
    for (name, value, shapes) in OPTIONS {
        text += &format!("// The options whose value is {value}.\ntypedef enum ritenta_{name}_option {{\n");
        for option in PolicyOption::ALL.iter().copied().filter(|each| shapes.contains(&row(*each).shape)) {
            let (about, constant) = (comment(&description(option), "  "), c_name("OPTION", option.name()));
            text += &format!("{about}\n  {constant} = {},\n", option as u32);
        }
        text += &format!("}} ritenta_{name}_option;\n\n");
    }
    text
}

macro_rules! defines {
    ($enum:ty, $prefix:literal, $about:literal) => {{
        let mut text = format!("// ---- {}\n\n", $about);
        for each in <$enum>::ALL {
            let (about, constant) = (comment(&each.doc_lines().concat(), ""), c_name($prefix, each.name()));
            text += &format!("{about}\n#define {constant} {}\n", *each as u32);
        }
        text + "\n"
    }};
}

/// The kinds, the reasons and the like, each with its meaning.
pub fn names() -> String {
    [
        defines!(Kind, "KIND", "What a failure says about the call's effect."),
        defines!(Reason, "REASON", "Why a run stopped."),
        defines!(WaitSource, "SOURCE", "Who set a wait."),
        defines!(Idempotence, "IDEMPOTENCE", "Whether a call that may have taken effect can be made again."),
        defines!(Domain, "DOMAIN", "Whose error code it is."),
        defines!(BreakerState, "BREAKER", "Whether a breaker lets calls through."),
        defines!(Moment, "MOMENT", "What a call notifies its driver of."),
        defines!(Signal, "SIGNAL", "How far a stream has come."),
    ]
    .concat()
}
