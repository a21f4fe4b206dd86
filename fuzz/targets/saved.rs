//! A saved run, as it is and with a check that fits it. One that is accepted can be driven and saved again.
#![no_main]

use ritenta::{Failure, Kind, Outcome, Policy};

libfuzzer_sys::fuzz_target!(|fields: &str| {
    static POLICY: std::sync::LazyLock<Policy> = std::sync::LazyLock::new(|| {
        Policy::from_json(include_str!("../../tests/fixtures/policy-v1.json")).unwrap()
    });
    let check = fields
        .bytes()
        .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    for text in [fields, &format!("{{\"version\":1,{fields},\"check\":\"{check}\"}}")] {
        let Ok(mut resumed) = POLICY.resume(text, 0, 1_798_156_801_000_000) else { continue };
        for kind in [Kind::Refused, Kind::Throttled] {
            let _ = resumed.run.next(&POLICY, 1);
            let _ = resumed.run.record(&POLICY, Outcome::Failure(Failure::new(kind)), 2);
            resumed.run.slept(3);
        }
        let again = resumed.run.save(&POLICY, None, 3, 0).unwrap();
        assert_eq!(POLICY.resume(&again, 0, 0).unwrap().run.report().attempts, resumed.run.report().attempts);
    }
});
