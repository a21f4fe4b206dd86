//! Building each configurable object from a host language's options.

use crate::idempotency::Terms;
use crate::json::fields::{Dialect, Field};
use crate::json::{DocumentError, Node, read_options};
use crate::policy::options::Shape;
use crate::{Breaker, Budget, Micros, OptionError, Pacer, Policy};

/// How a setting's value becomes the integer that its setter takes.
#[derive(Clone, Copy)]
enum Unit {
    Count,
    Millionths,
    Duration,
}

type Setting<T> = (&'static str, Unit, fn(T, u64) -> Result<T, OptionError>);

/// A policy. `others` are the binding's own options in camelCase, offered when a key is unknown.
pub fn policy(options: &Node, dialect: Dialect, others: &[&str]) -> Result<Policy, DocumentError> {
    Ok(read_options(&Field::root(options, dialect), others)?.resolve())
}

/// [`PolicyBuilder::covering`](crate::PolicyBuilder::covering).
pub fn covering(outage: &Node, options: &Node, dialect: Dialect) -> Result<Policy, DocumentError> {
    let options = Field::root(options, dialect);
    read_options(&options, &[])?
        .covering(duration("outage", outage, dialect)?)
        .map_err(|error| options.blame(error))
}

/// A duration that stands alone. `name` is used in the error.
pub fn duration(name: &str, value: &Node, dialect: Dialect) -> Result<Micros, DocumentError> {
    Field::root(value, dialect).child(name, value).duration(Shape::Wait)
}

/// A budget, from `ratio`, `reserve` and `refill`.
pub fn budget(options: &Node, dialect: Dialect) -> Result<Budget, DocumentError> {
    let settings: [Setting<Budget>; 3] = [
        ("ratio", Unit::Millionths, Budget::with_ratio),
        ("reserve", Unit::Count, Budget::with_reserve),
        ("refill", Unit::Duration, Budget::with_refill),
    ];
    read(options, dialect, settings, &[])
}

/// A breaker, from `threshold`, `cooldown` and `probeTimeout`.
pub fn breaker(options: &Node, dialect: Dialect) -> Result<Breaker, DocumentError> {
    let settings: [Setting<Breaker>; 3] = [
        ("threshold", Unit::Count, Breaker::with_threshold),
        ("cooldown", Unit::Duration, Breaker::with_cooldown),
        ("probeTimeout", Unit::Duration, Breaker::with_probe_timeout),
    ];
    read(options, dialect, settings, &["onChange"])
}

/// A pacer, from `maxInterval` and `forgetAfter`.
pub fn pacer(options: &Node, dialect: Dialect) -> Result<Pacer, DocumentError> {
    let settings: [Setting<Pacer>; 2] = [
        ("maxInterval", Unit::Duration, Pacer::with_max_interval),
        ("forgetAfter", Unit::Duration, Pacer::with_forget_after),
    ];
    read(options, dialect, settings, &[])
}

/// The terms of an idempotency record, from `lease` and `retention`.
pub fn terms(options: &Node, dialect: Dialect, others: &[&str]) -> Result<Terms, DocumentError> {
    let settings: [Setting<Terms>; 2] =
        [("lease", Unit::Duration, Terms::with_lease), ("retention", Unit::Duration, Terms::with_retention)];
    read(options, dialect, settings, others)
}

fn read<T: Copy + Default, const N: usize>(
    options: &Node,
    dialect: Dialect,
    settings: [Setting<T>; N],
    others: &[&str],
) -> Result<T, DocumentError> {
    let mut built = T::default();
    Field::root(options, dialect).each(&settings.map(|(name, ..)| name), others, &mut |index, field| {
        if let Some((_, unit, set)) = settings.get(index) {
            // No setter takes the largest integer, so a value of the wrong type gets the setter's own message.
            let number = match unit {
                Unit::Count => field.value.whole().unwrap_or(u64::MAX),
                Unit::Millionths => field.value.scaled(1_000_000).unwrap_or(u64::MAX),
                Unit::Duration => field.duration(Shape::Wait)?,
            };
            built = set(built, number).map_err(|error| field.refuse(error.fix))?;
        }
        Ok(())
    })?;
    Ok(built)
}
