//! A policy as a JSON document.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::fields::{Dialect, Field};
use crate::json::node::Millionths;
use crate::json::{DocumentError, Node};
use crate::policy::jitter::Jitter;
use crate::policy::options::{Shape, row};
use crate::policy::schedule::{Backoff, Schedule, UNLIMITED};
use crate::policy::{Class, Policy, PolicyBuilder, PolicyOption, Value, check_together};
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
        serde_json::to_string(&self.written(&self.base)).unwrap_or_default()
    }

    fn written(&self, schedule: &Schedule) -> Node {
        let text = |text: &str| Node::Text(text.into());
        let field = |option: &PolicyOption| {
            let value = match option {
                PolicyOption::Classes
                    if core::ptr::eq(schedule, &self.base) && !self.classes().is_empty() =>
                {
                    let named = |class: &Class| {
                        (String::from_utf8_lossy(class.name()).into(), self.written(&class.schedule))
                    };
                    Node::Object(self.classes().iter().map(named).collect())
                }
                _ if !schedule.has(*option) => return None,
                PolicyOption::MaxAttempts if schedule.max_attempts == UNLIMITED => text("unlimited"),
                PolicyOption::MaxAttempts => Node::Number(schedule.max_attempts.into()),
                PolicyOption::Backoff => {
                    text(Backoff::NAMES.iter().find(|(_, each)| *each == schedule.backoff)?.0)
                }
                PolicyOption::InitialDelay => duration("", schedule.initial_delay),
                PolicyOption::Multiplier => Node::Number(schedule.multiplier as f64 / 1e6),
                PolicyOption::MaxDelay => duration("", schedule.max_delay),
                PolicyOption::Delays => {
                    Node::List(schedule.delays().iter().map(|wait| duration("", *wait)).collect())
                }
                PolicyOption::Jitter => jitter(schedule.jitter)?,
                PolicyOption::Deadline => duration("", self.deadline?),
                PolicyOption::AttemptTimeout => duration("", self.attempt_timeout?),
                PolicyOption::MaxRetryAfter => duration("", self.max_retry_after),
                PolicyOption::KeyLifetime => duration("", self.key_lifetime?),
                PolicyOption::WhenRefused => text(if self.waits_when_refused { "wait" } else { "stop" }),
                PolicyOption::ResetAfter => duration("", self.reset_after?),
                PolicyOption::IdleTimeout => duration("", self.idle_timeout?),
                PolicyOption::Classes => return None,
            };
            Some((option.name().into(), value))
        };
        Node::Object(PolicyOption::ALL.iter().filter_map(field).collect())
    }
}

fn duration(sign: &str, duration: Micros) -> Node {
    Node::Text(match duration {
        1..SECOND => format!("{sign}{}ms", Millionths(duration * 1_000)),
        HOUR.. if duration.is_multiple_of(HOUR) => format!("{sign}{}h", duration / HOUR),
        MINUTE.. if duration.is_multiple_of(MINUTE) => format!("{sign}{}m", duration / MINUTE),
        _ => format!("{sign}{}s", Millionths(duration)),
    })
}

fn jitter(jitter: Jitter) -> Option<Node> {
    let sign = |below: u64, above: u64| match (below, above) {
        (0, _) => "+",
        (_, 0) => "-",
        _ => "±",
    };
    Some(match jitter {
        Jitter::Share(below, above) => {
            Node::Text(format!("{}{}%", sign(below, above), Millionths(below.max(above) * 100)))
        }
        Jitter::Span(below, above) => duration(sign(below, above), below.max(above)),
        _ => Node::Text(Jitter::NAMES.iter().find(|(_, each)| *each == jitter)?.0.into()),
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
