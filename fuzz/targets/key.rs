//! An Idempotency-Key header, an error code and a method. A key that is accepted is the same key when quoted.
#![no_main]

use ritenta::idempotency::{MAX_KEY_LENGTH, parse_key};
use ritenta::{Domain, is_idempotent};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(key) = parse_key(bytes, &mut [0; MAX_KEY_LENGTH]) {
        let escaped = str::from_utf8(key).unwrap().replace('\\', "\\\\").replace('"', "\\\"");
        assert_eq!(parse_key(format!("\"{escaped}\"").as_bytes(), &mut [0; MAX_KEY_LENGTH]), Ok(key));
    }
    if let Ok(text) = str::from_utf8(bytes) {
        for domain in Domain::ALL {
            assert_eq!(domain.classify(text), domain.classify(&text.to_ascii_lowercase()));
        }
        assert!(is_idempotent(text, true));
    }
});
