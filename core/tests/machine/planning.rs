//! How close `bounds` comes, and what `covering` works out.

use ritenta::PolicyOption::{Deadline, Delays, InitialDelay, Jitter, MaxAttempts, MaxDelay};
use ritenta::{MILLISECOND, Policy, Run, SECOND};

use crate::random::for_seeds;
use crate::{exhaust, policy};

#[test]
fn sampled_runs_reach_both_bounds() {
    // Waits of a few microseconds have so few values that sampling meets the extremes exactly.
    for_seeds(150, |random| {
        let jitter = random.pick(&["none", "full", "equal", "decorrelated", "+50%", "±1us"]);
        let class =
            random.pick(&["", r#", "classes": {"deadlock": {"maxAttempts": 3, "initialDelay": "2us"}}"#]);
        let (attempts, first, cap) = (1 + random.below(4), 1 + random.below(2), 2 + random.below(4));
        let policy = policy(&format!(
            r#"{{"maxAttempts": {attempts}, "initialDelay": "{first}us", "maxDelay": "{cap}us", "jitter": "{jitter}"{class}}}"#
        ));
        let totals: Vec<u64> = (0..3000)
            .map(|seed| exhaust(&mut Run::new(seed), &policy, || random.failure()).iter().sum())
            .collect();
        let (bounds, sampled) =
            (policy.bounds(), (totals.iter().copied().min(), totals.iter().copied().max()));
        assert_eq!((bounds.min_wait, bounds.max_wait), sampled, "{}", policy.to_json());
    });
}

#[test]
fn sampled_runs_reach_the_bounds_under_a_deadline() {
    for_seeds(200, |random| {
        let jitter = random.pick(&["none", "full", "equal", "+50%", "±1us"]);
        let (attempts, first, deadline) = (2 + random.below(4), 1 + random.below(3), 1 + random.below(20));
        let policy = policy(&format!(
            r#"{{"maxAttempts": {attempts}, "initialDelay": "{first}us", "maxDelay": "5us", "jitter": "{jitter}",
                "deadline": "{deadline}us"}}"#
        ));
        let totals: Vec<u64> = (0..6000).map(|seed| policy.schedule(seed).sum()).collect();
        let (bounds, sampled) =
            (policy.bounds(), (totals.iter().copied().min(), totals.iter().copied().max()));
        assert_eq!((bounds.min_wait, bounds.max_wait), sampled, "{}", policy.to_json());
    });
}

#[test]
fn covering_outlasts_the_outage_and_a_millisecond_less_would_not() {
    for_seeds(300, |random| {
        let (outage, mut options) = ((1 + random.below(600)) * SECOND, Policy::builder());
        options.set(MaxAttempts, 2 + random.below(6)).unwrap();
        options.set(Jitter, random.pick(&["none", "equal", "decorrelated", "+30%", "±20%"])).unwrap();
        let policy = options.covering(outage).unwrap();
        assert!((0..50).all(|seed| policy.schedule(seed).sum::<u64>() >= outage));

        let document: serde_json::Value = serde_json::from_str(&policy.to_json()).unwrap();
        let first = crate::policy(&format!(r#"{{"delays": [{}]}}"#, document["initialDelay"]))
            .schedule(0)
            .sum::<u64>();
        let shorter = options.set(InitialDelay, first - MILLISECOND).unwrap().build().unwrap();
        assert!(shorter.bounds().min_wait.unwrap() < outage);
    });
}

#[test]
fn three_attempts_cover_150_seconds_from_a_first_delay_of_100() {
    let policy = Policy::builder().set(MaxAttempts, 3).unwrap().covering(150 * SECOND).unwrap();
    assert_eq!(policy.to_json(), r#"{"maxAttempts":3,"initialDelay":"100s"}"#);
}

#[test]
fn covering_names_the_option_that_makes_it_impossible() {
    let impossible =
        [(MaxAttempts, "1"), (Jitter, "full"), (MaxDelay, "1s"), (Deadline, "1m"), (InitialDelay, "1s")];
    for (option, value) in impossible {
        let error = Policy::builder().set(option, value).unwrap().covering(150 * SECOND).unwrap_err();
        assert_eq!(error.option, option.name());
    }
    assert_eq!(Policy::builder().set(Delays, &[1]).unwrap().covering(SECOND).unwrap_err().option, "delays");
}
