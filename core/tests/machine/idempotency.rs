//! The record of an idempotency key.

use ritenta::SECOND;
use ritenta::idempotency::{Decision, MAX_KEY_LENGTH, Owner, Record, Terms, parse_key};

const PAYLOAD: [u8; 32] = [7; 32];
const FIRST: Owner = [1; 16];
const SECOND_OWNER: Owner = [2; 16];
const DAY: u64 = 24 * 3600 * SECOND;

fn repeatable() -> Terms {
    Terms::default().with_at_most_once(false)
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
fn by_default_a_dead_workers_key_is_unknown_after_15_seconds_and_for_30_days() {
    let terms = Terms::default();
    let (record, forgotten) = (claimed(&terms), 15 * SECOND + 30 * DAY);
    assert!(matches!(decide(&terms, &record, 15 * SECOND - 1), Decision::InProgress { retry_after: 1, .. }));
    assert_eq!(decide(&terms, &record, 15 * SECOND), Decision::OutcomeUnknown);
    assert_eq!(decide(&terms, &record, forgotten - 1), Decision::OutcomeUnknown);
    assert!(matches!(decide(&terms, &record, forgotten), Decision::Run { rerun: true, .. }));
}

#[test]
fn a_client_that_obeys_retry_after_outlasts_a_lease_of_two_minutes_within_five_requests() {
    for seconds in [1, 15, 60, 120] {
        let terms = Terms::default().with_lease(seconds * SECOND).unwrap();
        let (record, mut waits) = (claimed(&terms), Vec::new());
        while let Decision::InProgress { retry_after, .. } = decide(&terms, &record, waits.iter().sum()) {
            waits.push(retry_after);
        }
        assert_eq!((waits[0], waits.iter().sum::<u64>()), (SECOND, seconds * SECOND));
        assert!(waits.len() <= 4, "{waits:?}");
    }
}

#[test]
fn a_holder_completes_past_its_lease_until_another_takes_the_key_as_a_rerun() {
    let (terms, late) = (repeatable(), 90 * SECOND);
    let completed = terms.complete(&claimed(&terms), FIRST, late).unwrap();
    assert_eq!(decide(&terms, &completed, late), Decision::Replay);
    let Decision::Run { record: taken, rerun: true, .. } = decide(&terms, &claimed(&terms), late) else {
        panic!("the lease has ended")
    };
    assert_eq!((terms.complete(&taken, FIRST, late), terms.fail(&taken, FIRST, late)), (None, None));
    assert!(!taken.may_release(FIRST) && taken.may_release(SECOND_OWNER));
}

#[test]
fn renewing_has_no_end_unless_it_is_given_one_and_is_only_for_the_holder() {
    let endless = Terms::default();
    let renewed = endless.renew(&claimed(&endless), FIRST, 0, DAY).unwrap();
    assert_eq!((endless.renew_every(), renewed.lease_until), (Some(5 * SECOND), Some(DAY + 15 * SECOND)));
    assert_eq!(endless.renew(&renewed, SECOND_OWNER, 0, 2 * DAY), None);
    assert_eq!(endless.renew(&endless.complete(&renewed, FIRST, 0).unwrap(), FIRST, 0, SECOND), None);

    let bounded = endless.with_renew_for(20 * SECOND).unwrap();
    let last = bounded.renew(&claimed(&bounded), FIRST, 0, 10 * SECOND).unwrap();
    assert_eq!((last.lease_until, bounded.renew(&last, FIRST, 0, 15 * SECOND)), (Some(20 * SECOND), None));
}

#[test]
fn an_error_leaves_the_outcome_unknown_or_makes_the_next_run_a_rerun() {
    let after_error = |terms: Terms| decide(&terms, &terms.fail(&claimed(&terms), FIRST, 5).unwrap(), 5);
    assert_eq!(after_error(Terms::default()), Decision::OutcomeUnknown);
    assert!(matches!(after_error(repeatable()), Decision::Run { rerun: true, .. }));
    assert!(repeatable().releases_key(503) && !repeatable().releases_key(500));
    assert!(!Terms::default().releases_key(503));
}

#[test]
fn an_abandoned_key_is_unknown_at_once_or_if_repeatable_stays_held() {
    let terms = Terms::default();
    assert_eq!(repeatable().abandon(&claimed(&repeatable()), FIRST, SECOND), None);
    assert_eq!(terms.abandon(&claimed(&terms), SECOND_OWNER, SECOND), None);
    let abandoned = terms.abandon(&claimed(&terms), FIRST, SECOND).unwrap();
    assert_eq!(decide(&terms, &abandoned, SECOND), Decision::OutcomeUnknown);
}

#[test]
fn a_rerun_that_frees_its_key_leaves_word_of_the_earlier_worker() {
    let (terms, record) = (repeatable(), claimed(&repeatable()));
    assert_eq!(terms.release(&record, false, SECOND), None);
    let freed = terms.release(&record, true, SECOND).unwrap();
    assert!(matches!(decide(&terms, &freed, SECOND), Decision::Run { rerun: true, .. }));
    // A lapsed claim would leave the outcome unknown, and so would not free the key.
    assert_eq!(Terms::default().release(&record, true, SECOND), None);
}

#[test]
fn a_result_is_replayed_for_the_retention_and_cannot_be_released() {
    let (terms, forgotten) = (Terms::default(), DAY + 5 * SECOND);
    let completed = terms.complete(&claimed(&terms), FIRST, 5 * SECOND).unwrap();
    assert!(!completed.may_release(FIRST) && terms.complete(&completed, FIRST, 6 * SECOND).is_none());
    assert_eq!(decide(&terms, &completed, forgotten - 1), Decision::Replay);
    assert!(matches!(decide(&terms, &completed, forgotten), Decision::Run { rerun: false, .. }));
}

#[test]
fn another_payload_is_a_mismatch_even_after_the_lease() {
    let terms = repeatable();
    for now in [0, 61 * SECOND] {
        assert_eq!(terms.decide(Some(&claimed(&terms)), [8; 32], SECOND_OWNER, now), Decision::Mismatch);
    }
}

#[test]
fn a_short_retention_does_not_cut_a_lease() {
    let terms = repeatable().with_retention(SECOND).unwrap();
    assert!(matches!(decide(&terms, &claimed(&terms), 14 * SECOND), Decision::InProgress { .. }));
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
