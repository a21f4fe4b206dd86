//! The record of an idempotency key.

use ritenta::SECOND;
use ritenta::idempotency::{Claim, MAX_KEY_LENGTH, Owner, Record, Terms, parse_key};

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
    assert_eq!(terms.complete(&running(), FIRST, 60 * SECOND), None);
    let Claim::Run(taken) = claim(&running(), 60 * SECOND) else { panic!("the lease has ended") };
    assert_eq!(terms.complete(&taken, FIRST, 61 * SECOND), None);
    assert!(!taken.may_release(FIRST) && taken.may_release(SECOND_OWNER));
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
    for bad in ["", "\"\"", "\"", "\"open", r#""a\n""#, r#""a"b""#, "é", "a\tb", &"k".repeat(256)] {
        assert_eq!(key(bad), None, "{bad}");
    }
}
