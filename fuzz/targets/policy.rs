//! A policy document is refused in one line, or gives a policy that survives writing and keeps to its bounds.
#![no_main]

use ritenta::Policy;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let policy = match Policy::from_json(text) {
        Ok(policy) => policy,
        Err(error) => return assert!(!error.to_string().contains('\n')),
    };
    assert_eq!(Policy::from_json(&policy.to_json()), Ok(policy));
    let (bounds, waits) = (policy.bounds(), policy.schedule(7).take(100).collect::<Vec<_>>());
    let total = waits.iter().sum();
    assert!(bounds.max_wait.is_none_or(|most| total <= most));
    assert!(bounds.attempts.is_none_or(|most| waits.len() < most as usize));
    assert!(waits.len() == 100 || bounds.min_wait.is_none_or(|least| least <= total));
});
