//! Retries, timeouts, rate limits, failover and hedging for async Rust, on tokio.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use std::io::{Error, ErrorKind};
//! use std::time::Duration;
//!
//! use ritenta_tokio::{Policy, PolicyOption, retry};
//!
//! let policy = Policy::builder().set(PolicyOption::Deadline, Duration::from_secs(30))?.build()?;
//! let answer = retry(&policy, |attempt| async move {
//!     if attempt.number() < 3 { Err(Error::from(ErrorKind::ConnectionRefused)) } else { Ok(42) }
//! })
//! .await?;
//! assert_eq!(answer, 42);
//! # Ok(())
//! # }
//! ```
//!
//! Every decision is made by the call machine in the crate `ritenta`. `driver.rs` is the loop that carries them out.
//! All times are read from tokio's clock, so a test with paused time waits for nothing.
#![forbid(unsafe_code)]
#![warn(missing_docs, unreachable_pub)]

mod attempt;
mod clock;
mod doubts;
mod driver;
mod error;
mod event;
mod flights;
#[cfg(feature = "http")]
mod http;
mod limits;
mod nesting;
mod retry;
mod take;
mod verdict;

pub use attempt::Attempt;
pub use error::{Error, Report};
pub use event::Event;
#[cfg(feature = "http")]
pub use http::HttpError;
#[cfg(feature = "reqwest")]
pub use http::RetryMiddleware;
pub use limits::{
    Breaker, BreakerSnapshot, Budget, BudgetSnapshot, Cost, Hedger, LimitUsage, Pacer, PacerSnapshot, Target,
    Targets, TargetsSnapshot,
};
pub use retry::{Retry, retry};
pub use ritenta::{
    BreakerState, DocumentError, Domain, Kind, OptionError, Policy, PolicyBuilder, PolicyOption, Reason,
    WaitSource,
};
pub use take::{Take, Turn};
pub use verdict::{Verdict, transient};
