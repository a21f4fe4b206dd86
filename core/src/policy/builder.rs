//! Setting options, and checking them alone and together.

use core::mem::MaybeUninit;
use core::time::Duration;

use super::jitter::Jitter;
use super::options::{PolicyOption, Shape, row};
use super::schedule::{Backoff, MAX_DELAYS, Schedule, UNLIMITED};
use super::{Class, MAX_CLASS_NAME, Policy};
use crate::error::OptionError;
use crate::text::{decimal, is, listed, whole};
use crate::time::{LONGEST, Micros, parse_duration};

/// The value of an option.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Value<'a> {
    /// A count, a whole multiplier, or a duration in microseconds.
    Number(u64),
    /// The value as text: `"unlimited"`, `"1.5"`, `"2m30s"`, `"+30%"`.
    Text(&'a str),
    /// The waits of `delays`.
    List(&'a [Micros]),
}

impl From<u64> for Value<'_> {
    fn from(number: u64) -> Self {
        Self::Number(number)
    }
}

/// A fraction of a microsecond is rounded up.
impl From<Duration> for Value<'_> {
    fn from(duration: Duration) -> Self {
        Self::Number(duration.as_nanos().div_ceil(1_000).try_into().unwrap_or(u64::MAX))
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl<'a, const N: usize> From<&'a [Micros; N]> for Value<'a> {
    fn from(list: &'a [Micros; N]) -> Self {
        Self::List(list)
    }
}

impl<'a> Value<'a> {
    fn text(self) -> Option<&'a [u8]> {
        if let Self::Text(text) = self { Some(text.as_bytes().trim_ascii()) } else { None }
    }

    fn number(self, parse: fn(&[u8]) -> Option<u64>) -> Option<u64> {
        if let Self::Number(number) = self { Some(number) } else { parse(self.text()?) }
    }

    fn wait(self) -> Option<Micros> {
        self.number(parse_duration).filter(|wait| *wait <= LONGEST)
    }

    fn limit(self) -> Option<Micros> {
        self.wait().filter(|limit| *limit > 0)
    }

    fn attempts(self) -> Option<u32> {
        if self.text().is_some_and(|text| is(text, "unlimited")) {
            return Some(UNLIMITED);
        }
        u32::try_from(self.number(whole)?).ok().filter(|count| (1..UNLIMITED).contains(count))
    }

    fn factor(self) -> Option<u64> {
        let millionths = match self {
            Self::Number(number) => number.saturating_mul(1_000_000),
            _ => decimal(self.text()?, 1_000_000)?,
        };
        (1_000_000..=1_000_000_000).contains(&millionths).then_some(millionths)
    }
}

/// Collects options for a [`Policy`]. A refused value leaves the builder as it was.
///
/// ```
/// use ritenta::{Policy, PolicyOption::*};
///
/// let policy = Policy::builder().set(Deadline, "55s")?.set_in_class("deadlock", MaxAttempts, 3)?.build()?;
/// assert_eq!(Policy::builder().set(MaxAttempts, 0).unwrap_err().option, "maxAttempts");
/// # Ok::<(), ritenta::OptionError>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct PolicyBuilder(pub(crate) Policy);

impl PolicyBuilder {
    /// Sets an option, replacing any earlier value.
    ///
    /// # Errors
    /// If the option does not take this value.
    pub fn set<'a>(
        &mut self,
        option: PolicyOption,
        value: impl Into<Value<'a>>,
    ) -> Result<&mut Self, OptionError> {
        self.set_value(option, value.into()).ok_or(misfit(option))?;
        Ok(self)
    }

    /// Sets `delays` from durations.
    ///
    /// # Errors
    /// Unless there are 1 to 16 of them, each of at most 100 years.
    pub fn set_delays(&mut self, delays: &[Duration]) -> Result<&mut Self, OptionError> {
        let mut room = [0; MAX_DELAYS];
        let list = room.get_mut(..delays.len()).ok_or(misfit(PolicyOption::Delays))?;
        for (slot, delay) in list.iter_mut().zip(delays) {
            *slot = Value::from(*delay).wait().ok_or(misfit(PolicyOption::Delays))?;
        }
        self.set(PolicyOption::Delays, Value::List(list))
    }

    /// Sets an option of one class, adding the class if it is new.
    ///
    /// # Errors
    /// If a class cannot have this option or value, the name is not 1 to 32 bytes, or it would be a ninth class.
    pub fn set_in_class<'a>(
        &mut self,
        class: &str,
        option: PolicyOption,
        value: impl Into<Value<'a>>,
    ) -> Result<&mut Self, OptionError> {
        OptionError::unless(
            row(option).in_class,
            option.name(),
            "belongs to the whole policy; move it out of the class",
        )?;
        // The value is tried on a spare schedule first, so that a refused one adds no class.
        let value = value.into();
        set_in_schedule(&mut { Schedule::EMPTY }, option, value).ok_or(misfit(option))?;
        set_in_schedule(self.class(class)?, option, value);
        Ok(self)
    }

    /// Fills in the defaults.
    ///
    /// # Errors
    /// If two options contradict each other, so that one would have no effect.
    pub fn build(&self) -> Result<Policy, OptionError> {
        self.build_in(&mut MaybeUninit::uninit()).copied()
    }

    /// [`build`](Self::build) into the caller's own memory, since a small chip's stack has no room for a copy. It
    /// writes nothing if it fails.
    #[doc(hidden)]
    pub fn build_in<'a>(&self, place: &'a mut MaybeUninit<Policy>) -> Result<&'a Policy, OptionError> {
        self.0.schedules().try_for_each(check_together)?;
        let policy = place.write(self.0);
        fill_in_defaults(policy);
        Ok(policy)
    }

    pub(crate) fn resolve(&self) -> Policy {
        let mut policy = self.0;
        fill_in_defaults(&mut policy);
        policy
    }

    /// The schedule of this class, which is added in its sorted place if it is new.
    pub(crate) fn class(&mut self, name: &str) -> Result<&mut Schedule, OptionError> {
        let refused = misfit(PolicyOption::Classes);
        let (name, policy) = (name.as_bytes(), &mut self.0);
        let place = policy.classes().iter().take_while(|class| class.name() < name).count();
        if policy.classes().get(place).is_none_or(|class| class.name() != name) {
            if !(1..=MAX_CLASS_NAME).contains(&name.len()) || policy.classes().len() == policy.classes.len() {
                return Err(refused);
            }
            let mut moving = Class { name_length: name.len() as u8, ..Class::EMPTY };
            for (slot, byte) in moving.name.iter_mut().zip(name) {
                *slot = *byte;
            }
            for slot in policy.classes.iter_mut().skip(place) {
                core::mem::swap(slot, &mut moving);
            }
            policy.class_count += 1;
        }
        policy.classes.get_mut(place).map(|class| &mut class.schedule).ok_or(refused)
    }

    fn set_value(&mut self, option: PolicyOption, value: Value<'_>) -> Option<()> {
        let policy = &mut self.0;
        match option {
            PolicyOption::Deadline => policy.deadline = Some(value.limit()?),
            PolicyOption::AttemptTimeout => policy.attempt_timeout = Some(value.limit()?),
            PolicyOption::KeyLifetime => policy.key_lifetime = Some(value.limit()?),
            PolicyOption::ResetAfter => policy.reset_after = Some(value.limit()?),
            PolicyOption::IdleTimeout => policy.idle_timeout = Some(value.limit()?),
            PolicyOption::WhenRefused => {
                let text = value.text().filter(|text| listed("stop wait", text))?;
                policy.waits_when_refused = is(text, "wait");
            }
            PolicyOption::MaxRetryAfter => policy.max_retry_after = value.wait()?,
            _ => set_in_schedule(&mut policy.base, option, value)?,
        }
        policy.base.given |= 1 << option as u32;
        Some(())
    }
}

fn fill_in_defaults(policy: &mut Policy) {
    let mut largest = 0;
    for class in policy.classes.iter_mut().take(usize::from(policy.class_count)) {
        class.schedule.resolve(Some(&policy.base));
        if class.schedule.has(PolicyOption::MaxAttempts) || class.schedule.has(PolicyOption::Delays) {
            largest = largest.max(class.schedule.max_attempts);
        }
    }
    policy.base.resolve(None);
    if !policy.base.has(PolicyOption::MaxAttempts) {
        policy.base.max_attempts = policy.base.max_attempts.max(largest);
    }
}

fn misfit(option: PolicyOption) -> OptionError {
    OptionError { option: option.name(), fix: Shape::fix(row(option).shape) }
}

fn set_in_schedule(schedule: &mut Schedule, option: PolicyOption, value: Value<'_>) -> Option<()> {
    match (option, value) {
        (PolicyOption::MaxAttempts, _) => schedule.max_attempts = value.attempts()?,
        (PolicyOption::Backoff, _) => {
            let text = value.text()?;
            schedule.backoff = Backoff::NAMES.iter().find(|(name, _)| is(text, name))?.1;
        }
        (PolicyOption::InitialDelay, _) => schedule.initial_delay = value.wait()?,
        (PolicyOption::Multiplier, _) => schedule.multiplier = value.factor()?,
        (PolicyOption::MaxDelay, _) => schedule.max_delay = value.wait()?,
        (PolicyOption::Jitter, _) => schedule.jitter = Jitter::parse(value.text()?)?,
        (PolicyOption::Delays, Value::List(list))
            if (1..=MAX_DELAYS).contains(&list.len()) && list.iter().all(|wait| *wait <= LONGEST) =>
        {
            for (slot, wait) in schedule.delays.iter_mut().zip(list) {
                *slot = *wait;
            }
            schedule.delay_count = list.len() as u8;
        }
        _ => return None,
    }
    schedule.given |= 1 << option as u32;
    Some(())
}

/// Refuses an option that another one beside it would silence.
pub(crate) fn check_together(schedule: &Schedule) -> Result<(), OptionError> {
    use PolicyOption as Name;
    let refuse = |clash: bool, option: Name, fix| {
        OptionError::unless(!(clash && schedule.has(option)), option.name(), fix)
    };
    let listed = schedule.has(Name::Delays);
    for option in Schedule::FORMULA {
        refuse(listed, option, "has no effect beside delays; give one or the other")?;
    }
    let decorrelated = schedule.jitter == Jitter::Decorrelated;
    refuse(
        listed && decorrelated,
        Name::Jitter,
        "makes its own waits and would ignore delays; give one or the other",
    )?;
    let flat = schedule.has(Name::Backoff) && schedule.backoff != Backoff::Exponential;
    refuse(
        flat && schedule.multiplier != 1_000_000,
        Name::Multiplier,
        "needs exponential backoff; leave it out",
    )?;
    refuse(
        schedule.has(Name::KeyLifetime),
        Name::ResetAfter,
        "would let a run outlive its idempotency key; give it or the key's lifetime, not both",
    )?;
    let inverted = schedule.has(Name::InitialDelay) && schedule.initial_delay > schedule.max_delay;
    refuse(inverted, Name::MaxDelay, "must be at least the initial delay; check their units")
}
