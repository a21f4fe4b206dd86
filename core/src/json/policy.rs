//! A policy as a JSON document.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::fields::{Dialect, Field};
use super::node::{Millionths, Quoted};
use super::{DocumentError, Node};
use crate::policy::jitter::Jitter;
use crate::policy::options::{Shape, row};
use crate::policy::schedule::{Backoff, Schedule, UNLIMITED};
use crate::policy::{Policy, PolicyBuilder, PolicyOption, Value, check_together};
use crate::time::{HOUR, MINUTE, Micros, SECOND};

const MAX_DOCUMENT: usize = 64 * 1024;

impl Policy {
    /// Reads a policy document of up to 64 KiB. Options may be in camelCase or snake_case.
    ///
    /// ```
    /// let policy = ritenta::Policy::from_json(r#"{ "delays": ["30s", "120s"] }"#)?;
    /// assert_eq!(policy.to_json(), r#"{"delays":["30s","2m"]}"#);
    /// # Ok::<(), ritenta::DocumentError>(())
    /// ```
    ///
    /// # Errors
    /// If the text is too long, is not JSON, comes from a newer version or has a bad option.
    pub fn from_json(text: &str) -> Result<Self, DocumentError> {
        let document = Node::document("the policy", text, MAX_DOCUMENT)?;
        Ok(read_options(&Field::root(&document, Dialect::Json), &[])?.resolve())
    }

    /// The options that were given, as a document that [`from_json`](Self::from_json) reads back.
    pub fn to_json(&self) -> String {
        self.write(&self.base)
    }

    fn write(&self, schedule: &Schedule) -> String {
        let field = |option: &PolicyOption| {
            let value = match option {
                PolicyOption::Classes
                    if core::ptr::eq(schedule, &self.base) && !self.classes().is_empty() =>
                {
                    let mut classes = self.classes().iter().map(|class| {
                        let name = core::str::from_utf8(class.name()).unwrap_or("");
                        format!("{}:{}", Quoted(name), self.write(&class.schedule))
                    });
                    joined('{', &mut classes, '}')
                }
                _ if !schedule.has(*option) => return None,
                PolicyOption::MaxAttempts if schedule.max_attempts == UNLIMITED => "\"unlimited\"".into(),
                PolicyOption::MaxAttempts => format!("{}", schedule.max_attempts),
                PolicyOption::Backoff => {
                    format!("\"{}\"", Backoff::NAMES.iter().find(|(_, each)| *each == schedule.backoff)?.0)
                }
                PolicyOption::InitialDelay => duration("", schedule.initial_delay),
                PolicyOption::Multiplier => format!("{}", Millionths(schedule.multiplier)),
                PolicyOption::MaxDelay => duration("", schedule.max_delay),
                PolicyOption::Delays => {
                    joined('[', &mut schedule.delays().iter().map(|wait| duration("", *wait)), ']')
                }
                PolicyOption::Jitter => jitter(schedule.jitter)?,
                PolicyOption::Deadline => duration("", self.deadline?),
                PolicyOption::AttemptTimeout => duration("", self.attempt_timeout?),
                PolicyOption::MaxRetryAfter => duration("", self.max_retry_after),
                PolicyOption::KeyLifetime => duration("", self.key_lifetime?),
                PolicyOption::WhenRefused => {
                    if self.waits_when_refused { "\"wait\"" } else { "\"stop\"" }.into()
                }
                PolicyOption::ResetAfter => duration("", self.reset_after?),
                PolicyOption::IdleTimeout => duration("", self.idle_timeout?),
                PolicyOption::Classes => return None,
            };
            Some(format!("\"{}\":{value}", option.name()))
        };
        joined('{', &mut PolicyOption::ALL.iter().filter_map(field), '}')
    }
}

pub(super) fn joined(open: char, items: &mut dyn Iterator<Item = String>, close: char) -> String {
    let mut text = String::from(open);
    for item in items {
        if text.len() > 1 {
            text.push(',');
        }
        text.push_str(&item);
    }
    text.push(close);
    text
}

fn duration(sign: &str, duration: Micros) -> String {
    match duration {
        1..SECOND => format!("\"{sign}{}ms\"", Millionths(duration * 1_000)),
        HOUR.. if duration.is_multiple_of(HOUR) => format!("\"{sign}{}h\"", duration / HOUR),
        MINUTE.. if duration.is_multiple_of(MINUTE) => format!("\"{sign}{}m\"", duration / MINUTE),
        _ => format!("\"{sign}{}s\"", Millionths(duration)),
    }
}

fn jitter(jitter: Jitter) -> Option<String> {
    let sign = |below: u64, above: u64| {
        if below == 0 {
            "+"
        } else if above == 0 {
            "-"
        } else {
            "±"
        }
    };
    Some(match jitter {
        Jitter::Share(below, above) => {
            format!("\"{}{}%\"", sign(below, above), Millionths(below.max(above) * 100))
        }
        Jitter::Span(below, above) => duration(sign(below, above), below.max(above)),
        _ => format!("\"{}\"", Jitter::NAMES.iter().find(|(_, each)| *each == jitter)?.0),
    })
}

/// Reads and checks an object of options. `others` are offered when a key is unknown.
pub(crate) fn read_options(options: &Field<'_>, others: &[&str]) -> Result<PolicyBuilder, DocumentError> {
    // A newer document may have options that this release lacks, so its version is looked at first.
    let version = options.value.get("version");
    if !matches!(version, Node::Null) && version.whole() != Some(1) {
        return Err(options
            .child("version", version)
            .refuse("must be 1; a newer policy needs a newer Ritenta"));
    }
    let mut builder = Policy::builder();
    read_scope(&mut builder, options, None, others)?;
    Ok(builder)
}

fn read_scope(
    builder: &mut PolicyBuilder,
    scope: &Field<'_>,
    class: Option<&str>,
    others: &[&str],
) -> Result<(), DocumentError> {
    let mut names: Vec<&str> = PolicyOption::ALL.iter().map(|option| option.name()).collect();
    names.extend(class.is_none().then_some("version"));
    scope.each(&names, others, &mut |index, field| match PolicyOption::ALL.get(index) {
        Some(PolicyOption::Classes) if class.is_none() => read_classes(builder, &field),
        Some(option) => read_option(builder, *option, &field, class),
        None => Ok(()),
    })?;
    let schedule = match class {
        Some(name) => builder.class(name).map_err(|error| scope.blame(error))?,
        None => &builder.0.base,
    };
    check_together(schedule).map_err(|error| scope.blame(error))
}

fn read_classes(builder: &mut PolicyBuilder, classes: &Field<'_>) -> Result<(), DocumentError> {
    for (index, (name, options)) in classes.entries()?.iter().enumerate() {
        let class = classes.child(name, options);
        builder.class(name).map_err(|error| class.refuse(&format!("does not fit: {error}")))?;
        if builder.0.classes().len() <= index {
            return Err(class.refuse("is given twice; keep one"));
        }
        read_scope(builder, &class, Some(name), &[])?;
    }
    Ok(())
}

fn read_option(
    builder: &mut PolicyBuilder,
    option: PolicyOption,
    field: &Field<'_>,
    class: Option<&str>,
) -> Result<(), DocumentError> {
    let shape = row(option).shape;
    let (number, mut waits) = (format!("{}", field.value), Vec::new());
    let value = match (shape, field.value) {
        (Shape::Wait | Shape::Limit, _) => Value::Number(field.duration(shape)?),
        (Shape::Waits, Node::List(items)) => {
            for (index, value) in items.iter().enumerate() {
                waits.push(
                    Field { path: format!("{}[{index}]", field.path), value, ..*field }
                        .duration(Shape::Wait)?,
                );
            }
            Value::List(&waits)
        }
        (Shape::Attempts, Node::Number(_)) => Value::Number(field.value.whole().unwrap_or(0)),
        (Shape::Factor, Node::Number(_)) => Value::Text(&number),
        (_, other) => Value::Text(other.text()),
    };
    let set = match class {
        Some(class) => builder.set_in_class(class, option, value),
        None => builder.set(option, value),
    };
    set.map(|_| ()).map_err(|error| field.refuse(error.fix))
}
