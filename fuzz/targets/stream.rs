//! Any bytes as an event stream. Where the network cuts them must not change what the consumer gets.
#![no_main]

#[path = "../../core/tests/streams/reader.rs"]
mod reader;

use reader::read;

/// Only a part of an event that is longer than this is kept, so there the cuts do matter.
const LONGEST_KEPT: usize = 16 * 1024;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let whole = read([bytes]);
    for size in [1, 1 + bytes.len() % 61] {
        let in_pieces = read(bytes.chunks(size));
        assert!(
            bytes.len() > LONGEST_KEPT || in_pieces == whole,
            "{in_pieces:?} in pieces of {size}, and {whole:?} whole"
        );
    }
    // Repeating the bytes reaches the code for long events with inputs that are short.
    read(std::iter::repeat_n(bytes, 2 * LONGEST_KEPT / bytes.len().max(2_000)));
});
