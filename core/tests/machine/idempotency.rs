//! The record of an idempotency key.

use ritenta::SECOND;
use ritenta::idempotency::{Claim, Decision, MAX_KEY_LENGTH, Owner, Record, Terms, parse_key};

const PAYLOAD: [u8; 32] = [7; 32];
const FIRST: Owner = [1; 16];
const SECOND_OWNER: Owner = [2; 16];

fn claim(stored: &Record, now: u64) -> Claim {
    Terms::default().claim(Some(stored), PAYLOAD, SECOND_OWNER, now)
}

fn running() -> Record {
    let Claim::Run(record) = Terms::default().claim(None, PAYLOAD, FIRST, 0) else {
        panic!("a new key is free")
    };
    record
}

#[test]
fn a_key_is_in_progress_until_its_lease_ends() {
    assert!(matches!(claim(&running(), 0), Claim::InProgress { retry_after: SECOND, .. }));
    assert!(matches!(claim(&running(), 60 * SECOND - 1), Claim::InProgress { retry_after: 1, .. }));
    assert!(matches!(claim(&running(), 60 * SECOND), Claim::Run(Record { owner: SECOND_OWNER, .. })));
}

#[test]
fn a_holder_that_lost_its_lease_can_neither_complete_nor_release_its_successor() {
    let terms = Terms::default();
    let Claim::Run(taken) = claim(&running(), 60 * SECOND) else { panic!("the lease has ended") };
    assert_eq!(terms.complete(&taken, FIRST, 61 * SECOND), None);
    assert!(!taken.may_release(FIRST) && taken.may_release(SECOND_OWNER));
}

fn decide(terms: &Terms, stored: &Record, now: u64) -> Decision {
    terms.decide(Some(stored), PAYLOAD, SECOND_OWNER, now)
}

fn claimed(terms: &Terms) -> Record {
    let Decision::Run { record, rerun: false, .. } = terms.decide(None, PAYLOAD, FIRST, 0) else {
        panic!("a new key is free")
    };
    record
}

#[test]
fn a_holder_completes_past_its_lease_until_another_takes_the_key_as_a_rerun() {
    let terms = Terms::default();
    let completed = terms.complete(&running(), FIRST, 90 * SECOND).unwrap();
    assert_eq!(claim(&completed, 91 * SECOND), Claim::Replay);
    assert!(matches!(decide(&terms, &running(), 90 * SECOND), Decision::Run { rerun: true, .. }));
}

#[test]
fn renewing_extends_the_lease_up_to_its_limit_and_only_for_the_holder() {
    for at_most_once in [false, true] {
        let terms = Terms::default().with_renew_for(100 * SECOND).unwrap().with_at_most_once(at_most_once);
        assert_eq!(terms.renew_every(), Some(20 * SECOND));
        assert_eq!(terms.renew(&claimed(&terms), SECOND_OWNER, 0, 20 * SECOND), None);
        let once = terms.renew(&claimed(&terms), FIRST, 0, 20 * SECOND).unwrap();
        assert!(!once.has_lapsed(80 * SECOND - 1) && once.has_lapsed(80 * SECOND));
        let twice = terms.renew(&once, FIRST, 0, 70 * SECOND).unwrap();
        assert!(!twice.has_lapsed(100 * SECOND - 1) && twice.has_lapsed(100 * SECOND));
        assert_eq!(terms.renew(&twice, FIRST, 0, 90 * SECOND), None);
        assert_eq!(terms.renew(&terms.complete(&once, FIRST, 0).unwrap(), FIRST, 0, 30 * SECOND), None);
    }
}

#[test]
fn an_at_most_once_key_never_runs_again_whatever_the_terms_of_the_next_worker() {
    let strict = Terms::default().with_at_most_once(true);
    let (record, forgotten) = (claimed(&strict), (24 * 3600 + 60) * SECOND);
    for terms in [strict, Terms::default()] {
        assert!(matches!(
            decide(&terms, &record, 60 * SECOND - 1),
            Decision::InProgress { retry_after: 1, .. }
        ));
        assert_eq!(decide(&terms, &record, 60 * SECOND), Decision::OutcomeUnknown);
        assert_eq!(decide(&terms, &record, forgotten - 1), Decision::OutcomeUnknown);
        assert!(matches!(decide(&terms, &record, forgotten), Decision::Run { rerun: true, .. }));
    }
    assert_eq!(decide(&strict, &running(), 60 * SECOND), Decision::OutcomeUnknown);
    // A worker of the first release takes a key only once `lease_until` or `expires_at` has passed.
    assert!(record.lease_until > Some(forgotten) && record.expires_at == forgotten);
}

#[test]
fn an_abandoned_key_stays_held_or_under_at_most_once_is_unknown_at_once() {
    let strict = Terms::default().with_at_most_once(true);
    assert_eq!(Terms::default().abandon(&running(), FIRST, SECOND), None);
    assert_eq!(strict.abandon(&claimed(&strict), SECOND_OWNER, SECOND), None);
    let abandoned = strict.abandon(&claimed(&strict), FIRST, SECOND).unwrap();
    assert_eq!(decide(&strict, &abandoned, SECOND), Decision::OutcomeUnknown);
}

#[test]
fn a_rerun_that_frees_its_key_leaves_word_of_the_earlier_worker() {
    let terms = Terms::default();
    assert_eq!(terms.release(&running(), false, SECOND), None);
    let freed = terms.release(&running(), true, SECOND).unwrap();
    assert!(matches!(decide(&terms, &freed, SECOND), Decision::Run { rerun: true, .. }));
    // A lapsed claim would leave the outcome unknown, and so would not free the key.
    assert_eq!(terms.with_at_most_once(true).release(&running(), true, SECOND), None);
}

#[test]
fn a_result_is_replayed_for_the_retention_and_cannot_be_released() {
    let (terms, forgotten) = (Terms::default(), (24 * 3600 + 5) * SECOND);
    let completed = terms.complete(&running(), FIRST, 5 * SECOND).unwrap();
    assert!(!completed.may_release(FIRST) && terms.complete(&completed, FIRST, 6 * SECOND).is_none());
    assert_eq!(claim(&completed, forgotten - 1), Claim::Replay);
    assert!(matches!(claim(&completed, forgotten), Claim::Run(_)));
}

#[test]
fn another_payload_is_a_mismatch_even_after_the_lease() {
    for now in [0, 61 * SECOND] {
        assert_eq!(Terms::default().claim(Some(&running()), [8; 32], SECOND_OWNER, now), Claim::Mismatch);
    }
}

#[test]
fn a_short_retention_does_not_cut_a_lease() {
    let terms = Terms::default().with_retention(SECOND).unwrap();
    let Claim::Run(record) = terms.claim(None, PAYLOAD, FIRST, 0) else { panic!("a new key is free") };
    assert!(matches!(
        terms.claim(Some(&record), PAYLOAD, SECOND_OWNER, 59 * SECOND),
        Claim::InProgress { .. }
    ));
}

#[test]
fn quoted_and_bare_keys_are_the_same_key() {
    let key = |header: &str| parse_key(header.as_bytes(), &mut [0; MAX_KEY_LENGTH]).ok().map(<[u8]>::to_vec);
    assert_eq!(key(r#" "a\"b\\c" "#).unwrap(), br#"a"b\c"#);
    assert_eq!(key(r#"a"b\c"#).unwrap(), br#"a"b\c"#);
    assert_eq!(key(&format!("{:?}", "k".repeat(255))).unwrap(), [b'k'; 255]);
    for header in [r#""abc";v=1"#, r#""abc"; a;b="x;,\"";c=?1"#] {
        assert_eq!(key(header).unwrap(), b"abc", "{header}");
    }
    assert_eq!(key("abc;v=1").unwrap(), b"abc;v=1");
    for bad in [r#""a";"#, r#""a" b"#, r#""a";v="x"#, r#""a", "b""#, r#""a";v=1, "b""#] {
        assert_eq!(key(bad), None, "{bad}");
    }
    for bad in ["", "\"\"", "\"", "\"open", r#""a\n""#, r#""a"b""#, "é", "a\tb", &"k".repeat(256)] {
        assert_eq!(key(bad), None, "{bad}");
    }
}
