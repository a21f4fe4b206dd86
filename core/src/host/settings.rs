//! Building each configurable object from a host language's options.

use crate::documents::fields::{Dialect, Field};
use crate::documents::read_options;
use crate::idempotency::Terms;
use crate::json::{DocumentError, Node};
use crate::limits::fleet::Link;
use crate::limits::{Cost, Hedger, Limits};
use crate::policy::options::Shape;
use crate::time::MINUTE;
use crate::{Breaker, Budget, Micros, OptionError, Pacer, Policy, PolicyOption};

/// How a setting's value becomes the integer that its setter takes.
#[derive(Clone, Copy)]
enum Unit {
    Count,
    Millionths,
    Duration,
    /// 1 for true and 0 for false.
    Flag,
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

/// A fleet's `timeout`, or its default.
pub fn fleet_timeout(value: &Node, dialect: Dialect) -> Result<Micros, DocumentError> {
    let field = Field::root(value, dialect).child("timeout", value);
    if *value == Node::Null {
        return Ok(Link::TIMEOUT);
    }
    let timeout = Some(field.duration(Shape::Limit)?).filter(|timeout| (1..=MINUTE).contains(timeout));
    timeout.ok_or_else(|| field.refuse("must be above zero and at most a minute"))
}

/// A budget, from `ratio`, `reserve` and `refill`.
pub fn budget(options: &Node, dialect: Dialect) -> Result<Budget, DocumentError> {
    let settings: [Setting<Budget>; 3] = [
        ("ratio", Unit::Millionths, Budget::with_ratio),
        ("reserve", Unit::Count, Budget::with_reserve),
        ("refill", Unit::Duration, Budget::with_refill),
    ];
    read(options, dialect, settings, &["fleet"])
}

/// A breaker, from `threshold`, `cooldown` and `probeTimeout`.
pub fn breaker(options: &Node, dialect: Dialect) -> Result<Breaker, DocumentError> {
    let settings: [Setting<Breaker>; 3] = [
        ("threshold", Unit::Count, Breaker::with_threshold),
        ("cooldown", Unit::Duration, Breaker::with_cooldown),
        ("probeTimeout", Unit::Duration, Breaker::with_probe_timeout),
    ];
    read(options, dialect, settings, &["onChange", "fleet"])
}

/// A pacer, from `maxInterval`, `forgetAfter`, `limits` and `concurrency`.
pub fn pacer(options: &Node, dialect: Dialect) -> Result<(Pacer, Limits), DocumentError> {
    let (mut pacer, mut limits) = (Pacer::default(), Limits::default());
    let names = ["maxInterval", "forgetAfter", "limits", "concurrency"];
    Field::root(options, dialect).each(&names, &["fleet"], &mut |index, field| {
        let refuse = |error: OptionError| field.refuse(error.fix);
        match index {
            0 => pacer = pacer.with_max_interval(field.duration(Shape::Wait)?).map_err(refuse)?,
            1 => pacer = pacer.with_forget_after(field.duration(Shape::Wait)?).map_err(refuse)?,
            2 => read_limits(&mut limits, &field)?,
            _ => limits.set_concurrency(field.value.whole().unwrap_or(0)).map_err(refuse)?,
        }
        Ok(())
    })?;
    Ok((pacer, limits))
}

/// Each name has one limit or a list of them.
fn read_limits(limits: &mut Limits, all: &Field<'_>) -> Result<(), DocumentError> {
    let entries =
        all.entries().map_err(|_| all.refuse("must name what is counted, as in {\"requests\": \"15/m\"}"))?;
    for (name, given) in entries.iter().filter(|(_, given)| *given != Node::Null) {
        let listed = if given.items().is_empty() { core::slice::from_ref(given) } else { given.items() };
        for limit in listed {
            limits.add_text(name, limit.text()).map_err(|error| all.child(name, limit).refuse(error.fix))?;
        }
    }
    Ok(())
}

/// A hedger, from `after` and `ratio`.
pub fn hedger(options: &Node, dialect: Dialect) -> Result<Hedger, DocumentError> {
    let mut hedger = Hedger::default();
    Field::root(options, dialect).each(&["after", "ratio"], &[], &mut |index, field| {
        let changed = match (index, field.value) {
            (0, Node::Text(text)) => hedger.with_after(text),
            (0, _) => hedger.with_delay(field.duration(Shape::Limit)?),
            _ => hedger.with_ratio(field.value.scaled(1_000_000).unwrap_or(0)),
        };
        hedger = changed.map_err(|error| field.refuse(error.fix))?;
        Ok(())
    })?;
    Ok(hedger)
}

/// A call's `priority`.
pub fn priority(value: f64) -> Result<i32, OptionError> {
    let whole = value as i32;
    OptionError::unless(f64::from(whole) == value, "priority", "must be a whole number, such as 1 or -1")?;
    Ok(whole)
}

/// The refusal of a call whose cost leaves out a limit, which would then limit nothing.
pub fn unpriced(name: crate::call::LimitName) -> alloc::string::String {
    let name = Node::Text(name.text().unwrap_or_default().into());
    alloc::format!(
        "cost must give an amount of {name}, since the pacer has a limit of that name; a limit on the number of \
         attempts is named \"requests\""
    )
}

/// A cost, from names and amounts. `option` is `cost` or `settle`. A fraction is rounded up, and an amount that is
/// absent, as when a reply has no usage, is left out.
pub fn cost(option: &str, amounts: &Node, dialect: Dialect) -> Result<Cost, DocumentError> {
    let all = Field::root(amounts, dialect).child(option, amounts);
    let mut cost = Cost::default();
    for (name, amount) in all.entries()?.iter().filter(|(_, amount)| *amount != Node::Null) {
        let whole =
            amount.whole().or_else(|| amount.scaled(1_000).map(|thousandths| thousandths.div_ceil(1_000)));
        cost = cost
            .with(name, whole.unwrap_or(u64::MAX))
            .map_err(|error| all.child(name, amount).refuse(error.fix))?;
    }
    Ok(cost)
}

/// A copy of a policy with these options changed. Null puts an option back to its default, and a changed option
/// displaces those that it would contradict.
pub fn replace(
    policy: &Policy,
    options: &Node,
    dialect: Dialect,
    others: &[&str],
) -> Result<Policy, DocumentError> {
    let options = Field::root(options, dialect);
    let changes = read_options(&options, others)?;
    let named = |option: PolicyOption| {
        options
            .entries()
            .is_ok_and(|entries| entries.iter().any(|(key, _)| *key == dialect.spell(option.name())))
    };
    Ok(changes.over(policy, named).resolve())
}

/// The terms of an idempotency record, from `lease`, `retention`, `renewFor` and `atMostOnce`.
pub fn terms(options: &Node, dialect: Dialect, others: &[&str]) -> Result<Terms, DocumentError> {
    let settings: [Setting<Terms>; 4] = [
        ("lease", Unit::Duration, Terms::with_lease),
        ("retention", Unit::Duration, Terms::with_retention),
        ("renewFor", Unit::Duration, Terms::with_renew_for),
        ("atMostOnce", Unit::Flag, |terms, flag| Ok(terms.with_at_most_once(flag == 1))),
    ];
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
                Unit::Flag => match field.value {
                    Node::Bool(flag) => (*flag).into(),
                    _ => return Err(field.refuse("must be true or false")),
                },
            };
            built = set(built, number).map_err(|error| field.refuse(error.fix))?;
        }
        Ok(())
    })?;
    Ok(built)
}
