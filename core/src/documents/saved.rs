//! A run as a short JSON text. `docs/formats.md` describes it.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use serde::Serialize;

use crate::digest::Digest;
use crate::idempotency::check_key;
use crate::json::{DocumentError, Node};
use crate::outcome::Kind;
use crate::policy::{Policy, TRACKS, Track};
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
    /// How many of the run's tracks its policy has.
    tracks: usize,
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
        let tracks = policy.schedules().count();
        let saved = Saved { policy: policy.fingerprint(), saved_at: unix_now.min(FOREVER), run, key, tracks };
        let document = Document { version: 1, fields: saved.fields(), check: saved.check().to_string() };
        Ok(serde_json::to_string(&document).unwrap_or_default())
    }
}

impl Policy {
    /// Goes on from [`Run::save`], in any process. `now` reads the clock that will drive the run from here.
    ///
    /// # Errors
    /// If the text is over 4 KiB, damaged or from a newer version, or the run had another policy.
    pub fn resume(&self, text: &str, now: Micros, unix_now: Micros) -> Result<Resumed, DocumentError> {
        self.open(text, now, unix_now, false)
    }

    /// [`resume`](Self::resume), for a run that may have been saved under another policy, as after a deploy. It
    /// keeps its attempts, its age, its key and the wait that it is in, and this policy decides from there. Its
    /// earlier failures all count on this policy's own schedule, since the classes may differ.
    ///
    /// # Errors
    /// If the text is over 4 KiB, damaged or from a newer version.
    pub fn adopt(&self, text: &str, now: Micros, unix_now: Micros) -> Result<Resumed, DocumentError> {
        self.open(text, now, unix_now, true)
    }

    fn open(
        &self,
        text: &str,
        now: Micros,
        unix_now: Micros,
        adopts: bool,
    ) -> Result<Resumed, DocumentError> {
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
        let is_foreign = saved.policy != self.fingerprint();
        if is_foreign && !adopts {
            return Err(refuse(
                "was made under a different policy; resume it with the one that started it, or adopt it",
            ));
        }
        // The check covers the values, not the text, so a store may reorder or respace the JSON.
        if document.get("check").text().parse() != Ok(saved.check()) {
            return Err(damaged());
        }
        let mut run = saved.run;
        if is_foreign {
            self.take_over(&mut run);
        }
        run.elapsed = run.elapsed.saturating_add(unix_now.saturating_sub(saved.saved_at));
        run.observe(now);
        Ok(Resumed { run, key: saved.key.map(String::from) })
    }

    fn take_over(&self, run: &mut Run) {
        /// Any schedule that grows has reached its cap, or a century, after this many waits.
        const STEADY: u32 = 10_000;
        let failures = run.tracks.iter().fold(0_u32, |sum, track| sum.saturating_add(track.failures));
        let mut own = Track::NEW;
        for _ in 0..failures.min(STEADY) {
            self.base.next_window(&mut own);
        }
        run.tracks = [Track::NEW; TRACKS];
        run.tracks[0] = Track { failures, ..own };
        if matches!(run.phase, Phase::Waiting(_)) && self.base.is_spent(run.attempts) {
            run.phase = Phase::Stopped(Reason::Attempts);
        }
    }
}

/// The fields of the text, in their order. A number that can exceed 2^53 is text, so that JavaScript keeps
/// it whole.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Fields<'a> {
    policy: String,
    saved_at: Micros,
    seed: String,
    attempts: u32,
    elapsed: Micros,
    ready_at: Micros,
    tracks: Vec<(u32, Micros)>,
    idempotent: bool,
    state: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    why: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after: Option<Micros>,
    /// It is written only where `kind` does not show it.
    #[serde(skip_serializing_if = "core::ops::Not::not")]
    in_doubt: bool,
}

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    #[serde(flatten)]
    fields: Fields<'a>,
    check: String,
}

impl<'a> Saved<'a> {
    fn fields(&self) -> Fields<'a> {
        let Self { policy, saved_at, run, key, tracks } = *self;
        let (state, why) = match run.phase {
            Phase::Waiting(source) => ("waiting", Some(source.name())),
            Phase::Attempting => ("attempting", None),
            Phase::Stopped(reason) => ("stopped", Some(reason.name())),
            Phase::Done => ("done", None),
        };
        Fields {
            policy: policy.to_string(),
            saved_at,
            seed: run.seed.to_string(),
            attempts: run.attempts,
            elapsed: run.elapsed,
            ready_at: run.ready_at,
            tracks: run
                .tracks
                .into_iter()
                .take(tracks)
                .map(|Track { failures, last }| (failures, last))
                .collect(),
            idempotent: run.idempotent,
            state,
            why,
            kind: run.kind.map(Kind::name),
            key,
            retry_after: run.retry_after,
            in_doubt: run.in_doubt && run.kind != Some(Kind::Unknown),
        }
    }

    /// A digest of the fields as they are written, without the braces around them.
    fn check(&self) -> u64 {
        match serde_json::to_string(&self.fields()).unwrap_or_default().as_bytes() {
            [b'{', fields @ .., b'}'] => Digest::NEW.bytes(fields).0,
            _ => 0,
        }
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
        let has_lost_reply = run.kind == Some(Kind::Unknown) && run.phase != Phase::Done;
        run.in_doubt = has_lost_reply || document.get("inDoubt").is(true);
        for (track, saved) in run.tracks.iter_mut().zip(document.get("tracks").items()) {
            let [failures, last] = saved.items() else { return None };
            *track = Track { failures: failures.whole()?.try_into().ok()?, last: last.whole()? };
        }
        let key = Some(text("key")).filter(|key| !key.is_empty());
        let tracks = document.get("tracks").items().len();
        Some(Self { policy: text("policy").parse().ok()?, saved_at: number("savedAt")?, run, key, tracks })
    }
}
