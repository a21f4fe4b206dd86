//! Reading an object of named settings, and saying what is wrong with it in the user's own spelling.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use crate::error::OptionError;
use crate::json::node::Quoted;
use crate::json::{DocumentError, Node};
use crate::policy::options::Shape;
use crate::text::listed;
use crate::time::{LONGEST, MILLISECOND, Micros, SECOND, parse_duration};

/// Names from other retry libraries, without case or underscores, and ours for the same idea.
const FOREIGN: &[(&str, &str, &str)] = &[
    ("retries maxretries", "maxAttempts", ", which counts the first call too"),
    ("attempts tries maxtries limit", "maxAttempts", ""),
    ("stop", "maxAttempts", " for a count, or deadline for a time"),
    ("forever", "maxAttempts", " with the value \"unlimited\""),
    (
        "reraise raiseongiveup",
        "fallback",
        " for a result in place of the last error, which is otherwise raised",
    ),
    ("retryerrorcallback", "fallback", ""),
    ("shouldconsumeretry", "classes", ", each with a limit of its own"),
    ("giveup", "on", ", which says what to retry"),
    ("factor expbase waitexpbase", "multiplier", ""),
    ("mintimeout delay interval basedelay wait waitinitial", "initialDelay", ""),
    ("maxtimeout waitmax", "maxDelay", ""),
    ("maxretrytime maxtime timeout", "deadline", " for the whole run, or the attempt timeout for one call"),
    ("randomize", "jitter", ""),
    ("unref", "signal", ", and abort it to let the process exit"),
    (
        "shouldretry retryif retryon retrycondition retry isretryable exception exceptions retryonexception",
        "on",
        "",
    ),
    ("onfailedattempt onbackoff beforesleep after", "onRetry", ""),
    ("rate ratelimit reservoir points rpm tpm", "limits", ", as in {\"requests\": \"15/m\"}"),
    ("maxconcurrent maxconcurrency", "concurrency", ""),
    ("rate ratelimit rpm tpm limits concurrency", "pacer", ", which takes limits and concurrency"),
    ("fallbacks models", "targets", ""),
];

/// The language that settings were written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "host"), allow(unreachable_pub, dead_code))]
pub enum Dialect {
    /// Either spelling. A duration needs its unit.
    Json,
    /// camelCase. A bare duration is in milliseconds.
    JavaScript,
    /// snake_case. A bare duration is in seconds.
    Python,
}

#[cfg_attr(not(feature = "host"), allow(unreachable_pub))]
impl Dialect {
    /// A camelCase name as this language spells it.
    pub fn spell(self, name: &str) -> String {
        if self == Self::Python { snake_case(name) } else { name.into() }
    }
}

fn snake_case(name: &str) -> String {
    let mut spelt = String::new();
    for letter in name.chars() {
        if letter.is_ascii_uppercase() {
            spelt.push('_');
        }
        spelt.push(letter.to_ascii_lowercase());
    }
    spelt
}

/// A value, and where it stands.
pub(crate) struct Field<'a> {
    pub(crate) path: String,
    pub(crate) value: &'a Node,
    pub(crate) dialect: Dialect,
}

impl<'a> Field<'a> {
    pub(crate) fn root(value: &'a Node, dialect: Dialect) -> Self {
        Self { path: String::new(), value, dialect }
    }

    pub(crate) fn child(&self, key: &str, value: &'a Node) -> Self {
        let plain = key.len() <= 40 && key.bytes().all(|byte| byte.is_ascii_graphic()) && !key.is_empty();
        let key = if plain { key.into() } else { format!("{}", Node::Text(key.into())) };
        let path = if self.path.is_empty() { key } else { format!("{}.{key}", self.path) };
        Self { path, value, dialect: self.dialect }
    }

    pub(crate) fn refuse(&self, fix: &str) -> DocumentError {
        let name = if self.path.is_empty() { "the options" } else { &self.path };
        self.error(format!("{name} {fix} (got {})", self.value))
    }

    /// Turns the refusal of one of this object's settings into an error that shows the value.
    pub(crate) fn blame(&self, error: OptionError) -> DocumentError {
        let entries = self.entries().unwrap_or(&[]);
        match entries.iter().find(|(key, _)| *key == error.option || *key == snake_case(error.option)) {
            Some((key, value)) => self.child(key, value).refuse(error.fix),
            None => self.error(format!("{} {}", self.dialect.spell(error.option), error.fix)),
        }
    }

    fn error(&self, message: String) -> DocumentError {
        DocumentError { message, option: Some(self.path.clone()).filter(|path| !path.is_empty()) }
    }

    pub(crate) fn entries(&self) -> Result<&'a [(String, Node)], DocumentError> {
        if let Node::Object(entries) = self.value {
            Ok(entries)
        } else {
            Err(self.refuse("must be an object"))
        }
    }

    /// Calls `read` with each setting that is not null, and its index in `names`. `others` are the binding's own
    /// options, which are only offered as the nearest name.
    pub(crate) fn each(
        &self,
        names: &[&str],
        others: &[&str],
        read: &mut dyn FnMut(usize, Field<'a>) -> Result<(), DocumentError>,
    ) -> Result<(), DocumentError> {
        let mut seen = 0_u64;
        for (key, value) in self.entries()? {
            let field = self.child(key, value);
            let spelt = |name: &&str| {
                *key == self.dialect.spell(name)
                    || (self.dialect == Dialect::Json && *key == snake_case(name))
            };
            let Some(index) = names.iter().position(spelt) else {
                return Err(field.error(format!(
                    "{} is not an option; {}",
                    field.path,
                    self.advice(key, names, others)
                )));
            };
            if seen & (1 << index) != 0 {
                return Err(field.error(format!("{} is given twice; keep one", field.path)));
            }
            seen |= 1 << index;
            if !matches!(value, Node::Null) {
                read(index, field)?;
            }
        }
        Ok(())
    }

    fn advice(&self, key: &str, names: &[&str], others: &[&str]) -> String {
        let key = folded(key);
        let foreign = FOREIGN.iter().find(|(theirs, ours, _)| {
            listed(theirs, &key) && (names.contains(ours) || others.contains(ours))
        });
        if let Some((_, ours, note)) = foreign {
            return format!("use {}{note}", self.dialect.spell(ours));
        }
        let nearest = names.iter().chain(others).min_by_key(|name| distance(&key, &folded(name)));
        format!("the nearest is {}", self.dialect.spell(nearest.unwrap_or(&"")))
    }

    pub(crate) fn duration(&self, shape: Shape) -> Result<Micros, DocumentError> {
        let duration = match (self.value, self.dialect) {
            (Node::Text(text), _) => parse_duration(text.as_bytes()),
            (Node::Number(0.0..), Dialect::Json) => {
                let (seconds, milliseconds) = (format!("{}s", self.value), format!("{}ms", self.value));
                return Err(self.refuse(&format!(
                    "needs a unit: write {} or {}",
                    Quoted(&seconds),
                    Quoted(&milliseconds)
                )));
            }
            (number, Dialect::Python) => number.scaled(SECOND),
            (number, _) => number.scaled(MILLISECOND),
        };
        duration.filter(|duration| *duration <= LONGEST).ok_or_else(|| self.refuse(shape.fix()))
    }
}

fn folded(name: &str) -> Vec<u8> {
    name.bytes().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase()).take(40).collect()
}

/// The Levenshtein distance.
fn distance(left: &[u8], right: &[u8]) -> usize {
    let mut row: Vec<usize> = (1..=right.len()).collect();
    for (index, letter) in left.iter().enumerate() {
        let (mut diagonal, mut before) = (index, index + 1);
        for (cell, other) in row.iter_mut().zip(right) {
            before = (diagonal + usize::from(letter != other)).min(before + 1).min(*cell + 1);
            diagonal = core::mem::replace(cell, before);
        }
    }
    row.last().copied().unwrap_or(left.len())
}
