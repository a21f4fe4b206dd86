//! The batch machine. It has queues on the heap, so unlike the other state it lives here, and must be freed.

use ritenta::batch::{self, Action, Outcome, Setback};
use ritenta::host::{Dialect, Node, settings};
use wasm_bindgen::prelude::*;

use crate::micros;
use crate::registers::registers;
use crate::values::{list, millis, node, refusal, refuse};

#[wasm_bindgen]
pub struct Batch(batch::Batch);

#[wasm_bindgen]
impl Batch {
    #[wasm_bindgen(constructor)]
    pub fn new(
        concurrency: Option<u32>,
        max_pause: &JsValue,
        max_failures: Option<u32>,
    ) -> Result<Self, JsValue> {
        let given = Some(node(max_pause)?).filter(|pause| *pause != Node::Null);
        let max_pause = given.map(|pause| settings::duration("maxPause", &pause, Dialect::JavaScript));
        let max_pause = max_pause.transpose().map_err(refuse)?;
        let batch = batch::Batch::new(concurrency.map(u64::from), max_pause, max_failures.map(u64::from));
        batch.map(Self).map_err(|error| refusal(&error.to_string(), Some(error.option)))
    }

    pub fn priority() -> i32 {
        batch::Batch::PRIORITY
    }

    pub fn max_pause(&self) -> f64 {
        self.0.max_pause() as f64 / 1e3
    }

    pub fn add(&mut self, is_finished: bool, failed_before: bool) -> bool {
        self.0.add(is_finished, failed_before)
    }

    pub fn end_source(&mut self) {
        self.0.end_source();
    }

    pub fn begin(&mut self, id: f64) {
        self.0.begin(id as u64);
    }

    pub fn hedge(&mut self, id: f64) -> u8 {
        self.0.hedge(id as u64) as u8
    }

    /// The item's call is in the register.
    pub fn hold(&mut self, id: f64, now: f64) {
        self.0.hold(id as u64, Setback::of(&registers().call.call), micros(now));
    }

    pub fn finish(&mut self, id: f64, outcome: &str) {
        self.0.finish(id as u64, Outcome::from_name(outcome).unwrap_or(Outcome::Failed));
    }

    pub fn slept(&mut self, until: f64, now: f64) {
        self.0.slept(micros(until), micros(now));
    }

    pub fn stop(&mut self) {
        self.0.stop();
    }

    pub fn take(&mut self) -> bool {
        self.0.take()
    }

    pub fn is_done(&self) -> bool {
        self.0.is_done()
    }

    /// Gives the `Action` of src/batch/batch.ts.
    pub fn poll(&mut self, now: f64) -> JsValue {
        let about = |name: &str, id: u64, detail: JsValue| list(&[name.into(), (id as f64).into(), detail]);
        match self.0.poll(micros(now)) {
            Action::Read => list(&["read".into()]),
            Action::Start(id) => about("start", id, JsValue::UNDEFINED),
            Action::Tell(id, verdict) => about("tell", id, (verdict as u8).into()),
            Action::Announce(id, wait) => about("announce", id, millis(Some(wait))),
            Action::Stop(id) | Action::TooManyFailures(id) => about("stop", id, JsValue::UNDEFINED),
            Action::Wait(timer) => list(&["wait".into(), millis(timer)]),
        }
    }
}
