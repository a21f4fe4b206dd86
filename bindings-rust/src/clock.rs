//! Tokio's clock and `Duration`, as the core's microseconds.

use std::sync::LazyLock;
use std::time::Duration;

use ritenta::Micros;
use tokio::time::Instant;

/// Calls that share an object must count from the same moment.
static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
/// The origin's own reading. It is far from zero because a paused clock, in another test, can be behind it.
const AT_ORIGIN: Duration = Duration::from_secs(1 << 30);

pub(crate) fn reading(time: Instant) -> Micros {
    micros(AT_ORIGIN + time.duration_since(*ORIGIN) - ORIGIN.duration_since(time))
}

pub(crate) fn now() -> Micros {
    reading(Instant::now())
}

pub(crate) fn micros(duration: Duration) -> Micros {
    duration.as_micros().try_into().unwrap_or(Micros::MAX)
}

/// The core's longest waits are centuries, which not every system's `Instant` can hold.
pub(crate) fn after(time: Instant, delay: Micros) -> Instant {
    time + Duration::from_micros(delay).min(AT_ORIGIN)
}
