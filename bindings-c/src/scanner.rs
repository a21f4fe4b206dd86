//! Following the bytes of an event stream.

use core::ffi::c_char;
use core::mem::MaybeUninit;

use ritenta::stream::{Scanner, Signal, is_event_stream};

use crate::crossing::{Opaque, bytes, given, init, open, open_mut, text};
use crate::event::ritenta_event;
use crate::status::{ritenta_status, status};

/// Follows one event stream of Gemini, OpenAI, Anthropic or OpenRouter, fed to it in pieces of any size. It finds
/// where the content begins, whether the stream fails, and whether it ends as it should.
#[repr(C)]
pub struct ritenta_scanner {
    opaque: [MaybeUninit<u64>; 2112],
}

impl Opaque for ritenta_scanner {
    type Value = Scanner;
    const TAG: [u8; 8] = *b"\xf7Rit-sse";
}

/// How far a stream has come.
#[repr(C)]
pub struct ritenta_scan {
    /// One of RITENTA_SIGNAL_*. After an error, nothing more is learned from the stream.
    pub signal: u32,
    /// 0 while you must hold back all that was fed, which ends after 1 MiB at most. When it first is 1, handle
    /// RITENTA_EVENT_CONTENT: the stream is its reader's from then on. It can be, and have failed as well.
    pub committed: u32,
}

impl ritenta_scan {
    fn of(signal: Signal, scanner: &Scanner) -> Self {
        Self { signal: signal as u32, committed: scanner.is_committed().into() }
    }
}

/// Writes 1 if a reply with this Content-Type is for a scanner, and otherwise 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_is_event_stream(
    content_type: *const c_char,
    length: usize,
    answer: Option<&mut MaybeUninit<u32>>,
) -> ritenta_status {
    status(|| {
        given(answer)?.write(is_event_stream(unsafe { text(content_type, length) }?).into());
        Ok(())
    })
}

/// Starts on a new stream.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_scanner_init(scanner: Option<&mut ritenta_scanner>) -> ritenta_status {
    status(|| init(scanner, Scanner::default()))
}

/// Reads the next bytes, as CURLOPT_WRITEFUNCTION delivers them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ritenta_scanner_feed(
    scanner: Option<&mut ritenta_scanner>,
    data: *const c_char,
    length: usize,
    scan: Option<&mut MaybeUninit<ritenta_scan>>,
) -> ritenta_status {
    status(|| {
        let (scanner, scan) = (open_mut(scanner)?, given(scan)?);
        scan.write(ritenta_scan::of(scanner.feed(unsafe { bytes(data, length) }?), scanner));
        Ok(())
    })
}

/// Says that no more bytes will come. Call it when the connection breaks too, since the last bytes may say why.
/// The signal is then the end, or an error if the stream stopped short.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_scanner_finish(
    scanner: Option<&mut ritenta_scanner>,
    scan: Option<&mut MaybeUninit<ritenta_scan>>,
) -> ritenta_status {
    status(|| {
        let (scanner, scan) = (open_mut(scanner)?, given(scan)?);
        scan.write(ritenta_scan::of(scanner.finish(), scanner));
        Ok(())
    })
}

/// What a finished stream came to, as the event for a call: the failure that the scanner signalled, or else a
/// success. For a ritenta_run, pass it through ritenta_event_outcome.
#[unsafe(no_mangle)]
pub extern "C" fn ritenta_scanner_event(
    scanner: Option<&ritenta_scanner>,
    attempt: u32,
    unix_now: u64,
    event: Option<&mut MaybeUninit<ritenta_event>>,
) -> ritenta_status {
    status(|| {
        given(event)?.write(ritenta_event::of(attempt, open(scanner)?.failure(unix_now)));
        Ok(())
    })
}
