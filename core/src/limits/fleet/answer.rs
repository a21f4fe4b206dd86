//! What the fleet's script returns.

use crate::limits::{Breaker, BreakerState, Guards, Receipt, Refusal};
use crate::step::Reason;
use crate::time::Micros;

/// A breaker or a bench, as the fleet has it.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "json"), allow(dead_code))]
struct Gate {
    state: BreakerState,
    failures: u32,
    refuses_for: Micros,
    cause: Reason,
}

impl Gate {
    fn show(&self, breaker: &mut Breaker, now: Micros) {
        breaker.adopt(self.state, self.failures, self.refuses_for, now);
    }
}

/// A fleet's answer to one question.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "json"), allow(dead_code))]
pub struct Answer {
    pub(crate) refusal: Option<Refusal>,
    /// How long to wait before the attempt starts.
    pub(crate) wait: Micros,
    pub(crate) pass: Option<u32>,
    pub(crate) bench_pass: Option<u32>,
    pub(crate) receipt: Option<Receipt>,
    /// The fleet needs to hear of this attempt even if it succeeds.
    pub(crate) watched: bool,
    /// The fleet needs to hear of a success whose reply reports limits.
    pub(crate) wants_reading: bool,
    /// What the budget said, if it was asked for a token.
    pub(crate) paid: Option<Result<(), Micros>>,
    balance: Option<u64>,
    breaker: Option<Gate>,
    bench: Option<Gate>,
    /// The learned interval, and what is left of the server's wait.
    pace: Option<(Micros, Micros)>,
}

impl Answer {
    /// Reads what the script returned. `None` means that the stored state is damaged or from a newer version.
    #[cfg(feature = "json")]
    pub fn parse(text: &str) -> Option<Self> {
        use crate::json::Node;
        use crate::step::WaitSource;

        // The word before the JSON keeps clients that parse replies by themselves, as Upstash's does, from doing so.
        let answer = Node::parse(text.strip_prefix("answer ")?.as_bytes(), 4).ok()?;
        let number = |name| answer.get(name).whole();
        let small = |name| number(name).map(|number| number as u32);
        let gate = |gate: &Node| {
            Some(Gate {
                state: BreakerState::from_name(gate.get("state").text())?,
                failures: gate.get("failures").whole()? as u32,
                refuses_for: gate.get("left").whole()?,
                cause: Reason::from_name(gate.get("cause").text()).unwrap_or(Reason::Breaker),
            })
        };
        let refused = answer.get("refusal");
        let refusal = WaitSource::from_name(refused.get("source").text()).map(|source| Refusal {
            source,
            stop: Reason::from_name(refused.get("stop").text()),
            due: refused.get("due").whole(),
            least: refused.get("least").whole().unwrap_or(Micros::MAX),
            nap: refused.get("nap").whole().unwrap_or(Micros::MAX),
        });
        Some(Self {
            refusal,
            wait: number("wait").unwrap_or(0),
            pass: small("pass"),
            bench_pass: small("benchPass"),
            receipt: number("at").zip(small("number")).map(|(at, count)| Receipt {
                at,
                number: count,
                waited: number("wait") > Some(0),
            }),
            watched: answer.get("watched").is(true),
            wants_reading: answer.get("wantsReading").is(true),
            paid: number("unpaid").map(|due| if due == 0 { Ok(()) } else { Err(due) }),
            balance: number("balance"),
            breaker: gate(answer.get("breaker")),
            bench: gate(answer.get("bench")),
            pace: number("interval").zip(number("held")),
        })
    }

    /// Lets this process's copies of the objects show the fleet's state.
    pub(crate) fn show(&self, guards: &mut Guards<'_>, now: Micros) {
        if let (Some(budget), Some(balance)) = (&mut guards.budget, self.balance) {
            budget.adopt(balance, now);
        }
        if let (Some(breaker), Some(gate)) = (&mut guards.breaker, self.breaker) {
            gate.show(breaker, now);
        }
        if let (Some(bench), Some(gate)) = (&mut guards.bench, self.bench) {
            gate.show(&mut bench.breaker, now);
            bench.cause = gate.cause;
        }
        if let (Some(pacer), Some((interval, held))) = (&mut guards.pacer, self.pace) {
            pacer.adopt(interval, held, now);
        }
    }
}
