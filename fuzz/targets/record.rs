//! Workers that claim, complete and release one key in any order. Nothing completes twice within the retention.
#![no_main]

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use ritenta::idempotency::{Decision, Record, Terms};

#[derive(Arbitrary, Debug)]
enum Call {
    Claim { other_payload: bool },
    Complete(u8),
    Release(u8),
}

libfuzzer_sys::fuzz_target!(|input: (u16, u16, bool, Vec<(u8, Call)>)| {
    let (lease, retention, at_most_once, calls) = input;
    let Ok(terms) = Terms::default()
        .with_at_most_once(at_most_once)
        .with_lease(lease.into())
        .and_then(|terms| terms.with_retention(retention.into()))
    else {
        return;
    };
    let (mut stored, mut now, mut claims, mut kept_until) = (None::<Record>, 0, 0_u128, 0);
    for (passed, call) in calls {
        now += u64::from(passed);
        // Each claim has an owner of its own, and a call names one by how many claims ago it was.
        let owner = move |ago: u8| claims.wrapping_sub(ago.into()).to_le_bytes();
        match call {
            Call::Claim { other_payload } => {
                let claim = terms.decide(
                    stored.as_ref(),
                    [other_payload.into(); 32],
                    (claims + 1).to_le_bytes(),
                    now,
                );
                assert!(now >= kept_until || matches!(claim, Decision::Replay | Decision::Mismatch));
                if let Decision::Run { record, .. } = claim {
                    (stored, claims) = (Some(record), claims + 1);
                }
            }
            Call::Complete(ago) => {
                if let Some(completed) = stored.and_then(|record| terms.complete(&record, owner(ago), now)) {
                    assert!(ago == 0 && now >= kept_until);
                    (stored, kept_until) = (Some(completed), now + u64::from(retention));
                }
            }
            Call::Release(ago) => stored = stored.filter(|record| !record.may_release(owner(ago))),
        }
    }
});
