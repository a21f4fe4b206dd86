//! A server must not be able to make a scanner, or the driver that obeys it, hold more and more.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use ritenta::stream::{PREAMBLE_LIMIT, Scanner};

thread_local! {
    /// The bytes that this thread has on the heap, and the most that it has had.
    static HEAP: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(change: isize) {
    let (now, most) = HEAP.get();
    HEAP.set((now + change, most.max(now + change)));
}

// SAFETY: it hands every request to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn an_endless_stream_of_any_shape_takes_bounded_memory_and_is_handed_over() {
    let wide_event = format!("data: [{}0]\n\n", "0,".repeat(8_000));
    let shapes = [
        ("", ": ping\n\n"),
        ("data: ", "x"),
        ("", "data: x\n"),
        ("", "["),
        ("{", "}"),
        ("", "\r"),
        ("", &wide_event),
    ];
    for (start, repeated) in shapes {
        let (mut scanner, piece) = (Scanner::default(), repeated.repeat(1 + 8_000 / repeated.len()));
        HEAP.set((0, 0));
        scanner.feed(start.as_bytes());
        for count in 1..=2 * PREAMBLE_LIMIT / piece.len() {
            scanner.feed(piece.as_bytes());
            let withheld = if scanner.is_committed() { 0 } else { count * piece.len() };
            assert!(withheld <= PREAMBLE_LIMIT, "{repeated:.20}");
        }
        let (kept, most) = HEAP.get();
        assert!(kept == 0 && most < 512 * 1024, "{most} bytes for {repeated:.20}");
        assert!(scanner.is_committed());
    }
}
