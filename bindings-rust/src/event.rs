//! What hooks and logs are told.

use std::pin::Pin;
use std::time::Duration;

use ritenta::call::Moment;
use ritenta::{Micros, WaitSource};

use crate::error::Report;

/// A retry, a wait, a stop or a success.
#[derive(Debug)]
#[non_exhaustive]
pub struct Event<'a, E: ?Sized> {
    /// The state of the call.
    pub report: &'a Report,
    /// The error of the attempt that has just failed, unless it timed out or `until` turned its result down.
    pub error: Option<&'a E>,
    /// The wait before a retry. For `on_wait` it is the expected time, if anyone can tell.
    pub wait: Option<Duration>,
    /// Who set that wait.
    pub wait_source: Option<WaitSource>,
}

impl<'a, E> Event<'a, E> {
    pub(crate) fn new(report: &'a Report, error: Option<&'a E>, wait: Option<(Micros, WaitSource)>) -> Self {
        let (wait, wait_source) = wait.unzip();
        let wait = wait.filter(|wait| *wait < Micros::MAX);
        Self { report, error, wait: wait.map(Duration::from_micros), wait_source }
    }

    /// The error's text is left out, since it may hold a key or a prompt.
    #[cfg(feature = "tracing")]
    pub(crate) fn trace(&self, moment: Moment, name: Option<&str>) {
        let Report { attempts: attempt, reason, kind, .. } = *self.report;
        let (kind, target_name) = (kind.map(ritenta::Kind::name), self.report.target.as_deref());
        let wait_ms = self.wait.map(|wait| wait.as_secs_f64() * 1e3);
        let (wait_source, limit) = (self.wait_source.map(WaitSource::name), self.report.limit.as_deref());
        let (code, span_ms) =
            (self.report.code.as_deref(), self.report.span.map(|span| span.as_secs_f64() * 1e3));
        match moment {
            Moment::Wait => {
                tracing::info!(target: "ritenta", name, attempt, wait_ms, wait_source, limit, span_ms, "waiting")
            }
            Moment::Retry => {
                tracing::info!(target: "ritenta", name, attempt, kind, code, target_name, wait_ms, wait_source, "retrying");
            }
            Moment::GiveUp => {
                let reason = reason.map(ritenta::Reason::name);
                tracing::warn!(target: "ritenta", name, attempt, kind, code, target_name, reason, limit, span_ms, "gave up");
            }
            Moment::Recovery => tracing::info!(target: "ritenta", name, attempt, target_name, "recovered"),
            _ => {}
        }
    }
}

pub(crate) type HookFuture<'a> = Pin<Box<dyn Future<Output = ()> + Send + 'a>>;
/// An async hook gives the rest of its work as a future.
type Hook<'a, E> = Box<dyn FnMut(&Event<'_, E>) -> Option<HookFuture<'a>> + Send + 'a>;

pub(crate) struct Hooks<'a, E> {
    pub(crate) on_retry: Option<Hook<'a, E>>,
    pub(crate) on_wait: Option<Hook<'a, E>>,
    pub(crate) on_give_up: Option<Hook<'a, E>>,
    pub(crate) on_success: Option<Hook<'a, E>>,
}

impl<'a, E> Hooks<'a, E> {
    pub(crate) const NONE: Self = Self { on_retry: None, on_wait: None, on_give_up: None, on_success: None };

    pub(crate) fn plain(mut hook: impl FnMut(&Event<'_, E>) + Send + 'a) -> Hook<'a, E> {
        Box::new(move |event| {
            hook(event);
            None
        })
    }

    pub(crate) fn call(&mut self, moment: Moment, event: &Event<'_, E>) -> Option<HookFuture<'a>> {
        let hook = match moment {
            Moment::Retry => &mut self.on_retry,
            Moment::GiveUp => &mut self.on_give_up,
            Moment::Wait => &mut self.on_wait,
            _ => &mut self.on_success,
        };
        hook.as_mut()?(event)
    }
}
