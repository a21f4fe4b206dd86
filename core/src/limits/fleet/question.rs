//! The one argument of the fleet's script.
//!
//! It carries the settings of the objects that it is about, so the store keeps only their state. Names cross as
//! digests, so nothing that a user wrote reaches the script.

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use serde::Serialize;

use super::Roles;
use crate::facts::Heard;
use crate::limits::{Allowance, Breaker, Cost, Guards, Holds, Level, News, Place, REQUESTS, TOKENS};
use crate::time::{DAY, MINUTE, Micros, SECOND};

/// A worker that dies gives back its place among `concurrency` after its attempt's timeout, or after this long.
const LEASE: Micros = MINUTE;
/// The same for a stream that has begun.
const STREAM_LEASE: Micros = 5 * MINUTE;
/// Lua's JSON keeps 14 digits, which is three years of microseconds.
const LONGEST: Micros = 400 * DAY;

pub(crate) struct Admission {
    pub(crate) longest_wait: Micros,
    pub(crate) timeout: Option<Micros>,
    pub(crate) owes_token: bool,
    pub(crate) waited: bool,
}

pub(crate) struct Ending {
    pub(crate) news: News,
    pub(crate) holds: Holds,
    /// `None` for an attempt that never started.
    pub(crate) real_cost: Option<Cost>,
    pub(crate) allowance: Allowance,
    pub(crate) charges: bool,
    pub(crate) refunds: bool,
}

pub(crate) enum Question<'a> {
    Admit(&'a Admission),
    Hear(&'a Ending),
}

/// The script reads an absent field as nil, and null as a value, so `None` is left out.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Written {
    /// Absent when an attempt asks to start.
    #[serde(skip_serializing_if = "Option::is_none")]
    heard: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after: Option<Micros>,
    patience: Micros,
    #[serde(skip_serializing_if = "Option::is_none")]
    budget: Option<BudgetPart>,
    #[serde(skip_serializing_if = "Option::is_none")]
    breaker: Option<GatePart>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bench: Option<GatePart>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pacer: Option<PacerPart>,
}

#[derive(Serialize)]
struct BudgetPart {
    ratio: u64,
    capacity: u64,
    refill: Micros,
    charges: bool,
    refunds: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct GatePart {
    name: String,
    /// Zero for none.
    threshold: u32,
    cooldown: Micros,
    probe_timeout: Micros,
    is_targets: bool,
    pass: u32,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct PacerPart {
    max_interval: Micros,
    forget_after: Micros,
    concurrency: u32,
    /// The name, the most and the span of each stated limit.
    limits: Vec<(String, u64, Micros)>,
    cost: Vec<(String, u64)>,
    real_cost: Vec<(String, u64)>,
    /// The digests of the two names that replies report on.
    requests: String,
    tokens: String,
    longest_wait: Micros,
    lease: Micros,
    /// The receipt of the attempt that ended, and whether it started at all.
    at: Micros,
    number: u32,
    started: bool,
    /// Whether the pacer has kept the attempt waiting.
    waited: bool,
    /// Whether the attempt before this one was throttled.
    repeated: bool,
    /// Whether the pacer should learn from this end.
    learns: bool,
    /// The limit, what remains, the reset and whether it refills, for requests and for tokens. No limit is -1.
    levels: [(i64, u64, Micros, bool); 2],
}

impl Question<'_> {
    pub(crate) fn write(&self, guards: &Guards<'_>, roles: Roles, cost: &Cost, patience: Micros) -> String {
        let ending = if let Self::Hear(ending) = self { Some(ending) } else { None };
        let holds = ending.map_or(Holds::NONE, |ending| ending.holds);
        let gate = |name, breaker: &Breaker, is_targets, pass: Option<u32>| GatePart {
            name,
            threshold: breaker.threshold.unwrap_or(0),
            cooldown: breaker.cooldown.min(LONGEST),
            probe_timeout: breaker.probe_timeout.min(LONGEST),
            is_targets,
            pass: pass.unwrap_or(0),
        };
        let budget = guards.budget.as_ref().filter(|_| roles.has(Roles::BUDGET)).map(|budget| BudgetPart {
            ratio: budget.ratio,
            capacity: budget.capacity,
            refill: budget.refill.min(LONGEST),
            charges: match self {
                Self::Admit(admission) => admission.owes_token,
                Self::Hear(ending) => ending.charges,
            },
            refunds: ending
                .is_some_and(|end| end.refunds || (holds.borrowed && end.news.heard == Heard::Served)),
        });
        let breaker = guards.breaker.as_ref().filter(|_| roles.has(Roles::BREAKER));
        let bench = guards.bench.as_ref().filter(|_| roles.has(Roles::BENCH));
        let written = Written {
            heard: ending.map(|ending| ending.news.heard.name()),
            retry_after: ending.and_then(|ending| ending.news.retry_after).map(|wait| wait.min(LONGEST)),
            patience: patience.min(LONGEST),
            budget,
            breaker: breaker.map(|breaker| gate("breaker".into(), breaker, guards.own_breaker, holds.pass)),
            bench: bench.map(|bench| gate(bench.name.to_string(), &bench.breaker, true, holds.bench_pass)),
            pacer: self.pacer(guards, cost).filter(|_| roles.has(Roles::PACER)),
        };
        serde_json::to_string(&written).unwrap_or_default()
    }

    fn pacer(&self, guards: &Guards<'_>, cost: &Cost) -> Option<PacerPart> {
        let (pacer, limits) = (guards.pacer.as_ref()?, guards.limits.as_ref()?);
        let amounts = |cost: &Cost| cost.amounts().map(|(name, amount)| (name.to_string(), amount)).collect();
        let stated =
            limits.windows().iter().map(|window| (window.name.to_string(), window.most, window.span));
        let mut part = PacerPart {
            max_interval: pacer.max_interval.min(LONGEST),
            forget_after: pacer.forget_after.min(LONGEST),
            concurrency: limits.concurrency,
            limits: stated.collect(),
            cost: amounts(cost),
            requests: REQUESTS.to_string(),
            tokens: TOKENS.to_string(),
            ..PacerPart::default()
        };
        match self {
            Self::Admit(admission) => {
                part.longest_wait = admission.longest_wait.min(LONGEST);
                part.waited = admission.waited;
                part.lease = admission.timeout.map_or(LEASE, |timeout| timeout.min(LONGEST) + SECOND);
            }
            Self::Hear(ending) => {
                let Place::Sent(receipt) = ending.holds.place else { return None };
                let level = |level: Option<Level>| {
                    level.map_or((-1, 0, 0, false), |level| {
                        (level.limit as i64, level.remaining, level.reset.min(LONGEST), level.refills)
                    })
                };
                (part.at, part.number, part.lease) = (receipt.at, receipt.number, STREAM_LEASE);
                (part.waited, part.repeated) = (receipt.waited, ending.news.repeated);
                part.started = ending.real_cost.is_some();
                part.real_cost = ending.real_cost.as_ref().map(amounts).unwrap_or_default();
                part.learns = guards.for_pacer(ending.news).heard == ending.news.heard;
                part.levels = [ending.allowance.requests, ending.allowance.tokens].map(level);
            }
        }
        Some(part)
    }
}
