//! A run as a short JSON text. `docs/formats.md` describes it.

use alloc::format;
use alloc::string::String;

use super::node::Quoted;
use super::policy::joined;
use super::{DocumentError, Node};
use crate::digest::Digest;
use crate::idempotency::check_key;
use crate::outcome::Kind;
use crate::policy::{Policy, Track};
use crate::run::{Phase, Run};
use crate::step::{Reason, WaitSource};
use crate::time::{FOREVER, Micros};

const MAX_SAVED: usize = 4096;

/// A run read back from its saved text.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Resumed {
    /// The run, with the time that it was away counted.
    pub run: Run,
    /// The idempotency key that was saved with it.
    pub key: Option<String>,
}

/// Everything in the text but its version and its check.
struct Saved<'a> {
    policy: u64,
    saved_at: Micros,
    run: Run,
    key: Option<&'a str>,
}

impl Run {
    /// The run as text for [`Policy::resume`]. `unix_now` is the wall clock in microseconds since 1970, which
    /// measures the time away. The key is not derived from the seed, so that two runs never share one.
    ///
    /// A run that stopped for `retry-after`, `breaker` or `budget` was only told to come back later. It is
    /// saved as waiting until then.
    ///
    /// ```
    /// use ritenta::{Failure, Kind, Outcome, Policy, Run, SECOND, Step};
    ///
    /// let (policy, mut run, hour) = (Policy::default(), Run::new(7), 3600 * SECOND);
    /// run.next(&policy, 0);
    /// run.record(&policy, Outcome::Failure(Failure::new(Kind::Throttled).with_retry_after(Some(hour))), 0)?;
    /// let text = run.save(&policy, None, 0, 0)?;
    /// let mut later = policy.resume(&text, 0, hour)?.run;
    /// assert!(matches!(later.next(&policy, 0), Step::Attempt { number: 2, .. }));
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If the key is not 1 to 255 printable ASCII characters.
    pub fn save(
        &self,
        policy: &Policy,
        key: Option<&str>,
        now: Micros,
        unix_now: Micros,
    ) -> Result<String, DocumentError> {
        if let Some(Err(error)) = key.map(|key| check_key(key.as_bytes())) {
            return Err(DocumentError::new(format!("{error}")));
        }
        let mut run = *self;
        run.observe(now);
        (run.elapsed, run.ready_at) = (run.elapsed.min(FOREVER), run.ready_at.min(FOREVER));
        run.phase = match run.phase {
            Phase::Stopped(Reason::RetryAfter) => Phase::Waiting(WaitSource::Server),
            Phase::Stopped(Reason::Breaker | Reason::Budget) => Phase::Waiting(WaitSource::Backoff),
            phase => phase,
        };
        let saved = Saved { policy: policy.fingerprint(), saved_at: unix_now.min(FOREVER), run, key };
        let fields = saved.fields(policy);
        Ok(format!("{{\"version\":1,{fields},\"check\":\"{}\"}}", check(&fields)))
    }
}

impl Policy {
    /// Goes on from [`Run::save`], in any process. `now` reads the clock that will drive the run from here.
    ///
    /// # Errors
    /// If the text is over 4 KiB, damaged or from a newer version, or the run had another policy.
    pub fn resume(&self, text: &str, now: Micros, unix_now: Micros) -> Result<Resumed, DocumentError> {
        let refuse = |why: &str| DocumentError::new(format!("the saved run {why}"));
        let damaged = || refuse("is damaged: it is not the text that save gave");
        let document = Node::document("the saved run", text, MAX_SAVED)?;
        match document.get("version").whole() {
            Some(1) => {}
            Some(version @ 2..) => {
                return Err(refuse(&format!("has version {version}, which needs a newer Ritenta")));
            }
            _ => return Err(damaged()),
        }
        let saved = Saved::read(&document).ok_or_else(damaged)?;
        if saved.policy != self.fingerprint() {
            return Err(refuse("was made under a different policy; resume it with the one that started it"));
        }
        // The check covers the values, not the text, so a store may reorder or respace the JSON.
        if document.get("check").text().parse() != Ok(check(&saved.fields(self))) {
            return Err(damaged());
        }
        let mut run = saved.run;
        run.elapsed = run.elapsed.saturating_add(unix_now.saturating_sub(saved.saved_at));
        run.observe(now);
        Ok(Resumed { run, key: saved.key.map(String::from) })
    }
}

fn check(fields: &str) -> u64 {
    Digest::NEW.bytes(fields.as_bytes()).0
}

impl<'a> Saved<'a> {
    /// Numbers that can pass 2^53 are written as text, which JavaScript keeps whole.
    fn fields(&self, policy: &Policy) -> String {
        let Self { policy: fingerprint, saved_at, run, key } = self;
        let Run { seed, attempts, elapsed, ready_at, idempotent, .. } = run;
        let (state, why) = match run.phase {
            Phase::Waiting(source) => ("waiting", Some(source.name())),
            Phase::Attempting => ("attempting", None),
            Phase::Stopped(reason) => ("stopped", Some(reason.name())),
            Phase::Done => ("done", None),
        };
        let mut tracks = run
            .tracks
            .into_iter()
            .zip(policy.schedules())
            .map(|(Track { failures, last }, _)| format!("[{failures},{last}]"));
        let mut text = format!(
            "\"policy\":\"{fingerprint}\",\"savedAt\":{saved_at},\"seed\":\"{seed}\",\"attempts\":{attempts},\
             \"elapsed\":{elapsed},\"readyAt\":{ready_at},\"tracks\":{},\"idempotent\":{idempotent},\"state\":\"{state}\"",
            joined('[', &mut tracks, ']'),
        );
        for (name, value) in [("why", why), ("kind", run.kind.map(Kind::name)), ("key", *key)] {
            if let Some(value) = value {
                text += &format!(",\"{name}\":{}", Quoted(value));
            }
        }
        if let Some(wait) = run.retry_after {
            text += &format!(",\"retryAfter\":{wait}");
        }
        text
    }

    fn read(document: &'a Node) -> Option<Self> {
        let text = |name| document.get(name).text();
        let number = |name| document.get(name).whole();
        let mut run = Run::new(text("seed").parse().ok()?);
        run.attempts = number("attempts")?.try_into().ok()?;
        (run.elapsed, run.ready_at, run.retry_after) =
            (number("elapsed")?, number("readyAt")?, number("retryAfter"));
        run.idempotent = document.get("idempotent").is(true);
        run.kind = Kind::from_name(text("kind"));
        run.phase = match text("state") {
            "waiting" => Phase::Waiting(WaitSource::from_name(text("why"))?),
            "attempting" => Phase::Attempting,
            "stopped" => Phase::Stopped(Reason::from_name(text("why"))?),
            "done" => Phase::Done,
            _ => return None,
        };
        for (track, saved) in run.tracks.iter_mut().zip(document.get("tracks").items()) {
            let [failures, last] = saved.items() else { return None };
            *track = Track { failures: failures.whole()?.try_into().ok()?, last: last.whole()? };
        }
        let key = Some(text("key")).filter(|key| !key.is_empty());
        Some(Self { policy: text("policy").parse().ok()?, saved_at: number("savedAt")?, run, key })
    }
}
