//! A reply as it is on the wire: header lines, an empty line and a body. An error status is always a failure.
#![no_main]

use ritenta::Reply;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for (status, unix_now) in [(0, 0), (403, u64::MAX), (429, 1_798_156_800_000_000), (503, 1)] {
        let (mut reply, mut rest) = (Reply::new(status), bytes);
        for line in bytes.split_inclusive(|byte| *byte == b'\n').take_while(|line| *line != b"\n") {
            reply.header_line(line);
            rest = &rest[line.len()..];
        }
        let before = reply.failure(unix_now);
        reply.body(rest);
        let after = reply.failure(unix_now);
        assert!(before.is_none() || after.is_some());
        assert!(after.and_then(|failure| failure.retry_after).is_none_or(|wait| wait < 1 << 53));
    }
});
