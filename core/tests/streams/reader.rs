//! What a driver does with a scanner. The fuzz target `stream` uses this too.

use ritenta::Kind;
use ritenta::stream::{Scanner, Signal};

#[derive(Debug, PartialEq)]
pub struct Read {
    /// How many bytes of the stream reached its consumer, or `None` if it was never handed over.
    pub passed: Option<usize>,
    pub failure: Option<Kind>,
}

pub fn read<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Read {
    read_with(Scanner::default(), pieces)
}

pub fn read_with<'a>(mut scanner: Scanner, pieces: impl IntoIterator<Item = &'a [u8]>) -> Read {
    let (mut fed, mut passed) = (0, None);
    let mut pass_on = |scanner: &Scanner, fed: usize| {
        let so_far = scanner.is_committed().then_some(fed);
        assert!(so_far >= passed, "what was passed on cannot be taken back");
        passed = so_far;
    };
    for piece in pieces {
        scanner.feed(piece);
        fed += piece.len();
        pass_on(&scanner, fed);
    }
    let signal = scanner.finish();
    pass_on(&scanner, fed);
    let failure =
        scanner.failure(0).map(|finding| finding.failure.map_or(Kind::Permanent, |failure| failure.kind));
    assert_eq!(signal, if failure.is_some() { Signal::Error } else { Signal::End });
    Read { passed, failure }
}
