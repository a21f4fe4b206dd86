//! Any options, then any calls on runs that share a budget, a breaker and a pacer, at any times.
#![no_main]

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use ritenta::{
    Breaker, Budget, Failure, Kind, Outcome, Pacer, Policy, PolicyOption, Run, Shared, Step, Value,
};

#[derive(Arbitrary, Debug)]
struct Input<'a> {
    options: Vec<(Option<&'a str>, u8, Setting<'a>)>,
    settings: [Option<u64>; 8],
    calls: Vec<(u8, Time, Call<'a>)>,
}

#[derive(Arbitrary, Debug)]
enum Setting<'a> {
    Number(u64),
    Text(&'a str),
    List(Vec<u64>),
}

#[derive(Arbitrary, Debug)]
enum Time {
    Same,
    Later(u32),
    At(u64),
}

#[derive(Arbitrary, Debug)]
enum Call<'a> {
    Start(u64),
    Next,
    Slept,
    Succeed,
    Cancel,
    Fail(u8, Option<u64>, Option<&'a str>),
}

fn policy(options: &[(Option<&str>, u8, Setting<'_>)]) -> Policy {
    let mut builder = Policy::builder();
    for (class, option, setting) in options {
        let option = PolicyOption::ALL[usize::from(*option) % PolicyOption::ALL.len()];
        let value = match setting {
            Setting::Number(number) => Value::Number(*number),
            Setting::Text(text) => Value::Text(text),
            Setting::List(list) => Value::List(list),
        };
        let _ = match class {
            Some(class) => builder.set_in_class(class, option, value),
            None => builder.set(option, value),
        };
    }
    builder.build().unwrap_or_default()
}

type Setter<T> = fn(T, u64) -> Result<T, ritenta::OptionError>;

fn configured<T: Copy + Default>(setters: &[Setter<T>], values: &[Option<u64>]) -> T {
    let apply = |object, (set, value): (&Setter<T>, &Option<u64>)| {
        value.and_then(|value| set(object, value).ok()).unwrap_or(object)
    };
    setters.iter().zip(values).fold(T::default(), apply)
}

libfuzzer_sys::fuzz_target!(|input: Input<'_>| {
    let (policy, mut runs, mut now) = (policy(&input.options), [Run::new(0); 4], 0_u64);
    let mut budget =
        configured(&[Budget::with_ratio, Budget::with_reserve, Budget::with_refill], &input.settings);
    let mut breaker = configured(
        &[Breaker::with_threshold, Breaker::with_cooldown, Breaker::with_probe_timeout],
        &input.settings[3..],
    );
    let mut pacer = configured(&[Pacer::with_max_interval, Pacer::with_forget_after], &input.settings[6..]);
    for (index, time, call) in input.calls {
        let mut shared = Shared::default();
        (shared.budget, shared.breaker, shared.pacer) =
            (Some(&mut budget), Some(&mut breaker), Some(&mut pacer));
        now = match time {
            Time::Same => now,
            Time::Later(by) => now.saturating_add(by.into()),
            Time::At(time) => time,
        };
        let run = &mut runs[usize::from(index % 4)];
        let stopped = run.report().reason;
        let mut record = |outcome| run.record_with(&policy, &mut shared, outcome, now);
        match call {
            Call::Succeed => drop(record(Outcome::Success)),
            Call::Cancel => assert!(record(Outcome::Cancelled).is_ok()),
            Call::Fail(kind, asked, class) => {
                let failure = Failure::new(Kind::ALL[usize::from(kind) % Kind::ALL.len()]);
                if let Ok(Step::Wait { delay, .. }) =
                    record(Outcome::Failure(failure.with_retry_after(asked).with_class(class)))
                {
                    assert!(delay >= asked.unwrap_or(0));
                }
            }
            Call::Next => drop(run.next_with(&policy, &mut shared, now)),
            Call::Slept => run.slept(now),
            Call::Start(seed) => {
                *run = Run::new(seed);
                continue;
            }
        }
        assert!(stopped.is_none() || run.report().reason == stopped);
        assert!(budget.tokens(now) > 0 || budget.retry_after(now).is_some());
        assert!(pacer.interval(now) != Some(0) && breaker.retry_after(now) != Some(0));
    }
});
