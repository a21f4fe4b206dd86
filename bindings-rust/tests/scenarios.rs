//! Runs tests/vectors/scenarios.json and layers.json through the public API, on tokio's paused clock.

use std::cell::RefCell;
use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use ritenta_tokio::{
    Breaker, Budget, Cost, Event, Hedger, Kind, Pacer, Policy, PolicyOption, Targets, Verdict, retry,
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

struct Stage {
    scenario: Value,
    start: Instant,
    policy: Policy,
    budget: Option<Budget>,
    breaker: Option<Breaker>,
    pacer: Option<Pacer>,
    hedger: Option<Hedger>,
    targets: Option<Targets>,
}

fn ms(value: &Value) -> Option<Duration> {
    value.as_u64().map(Duration::from_millis)
}

fn in_ms(duration: Duration) -> Value {
    json!((duration.as_secs_f64() * 1e3).round() as u64)
}

/// A policy reads the text, since the shared objects take durations.
fn duration(text: &str) -> Duration {
    let policy = Policy::builder().set(PolicyOption::Deadline, text).unwrap().build().unwrap();
    Duration::from_micros(policy.bounds().max_elapsed.unwrap())
}

fn configured<T: Default>(settings: &Value, set: impl Fn(T, &str, &Value) -> T) -> Option<T> {
    Some(settings.as_object()?.iter().fold(T::default(), |object, (name, value)| set(object, name, value)))
}

fn cost(amounts: &Value) -> Option<Cost> {
    configured(amounts, |cost: Cost, name, amount| cost.with(name, amount.as_u64().unwrap()).unwrap())
}

fn policy(base: &Value, changes: &Value) -> Policy {
    let mut options = base.as_object().unwrap().clone();
    options.extend(changes.as_object().cloned().unwrap_or_default());
    Policy::from_json(&Value::from(options).to_string()).unwrap()
}

impl Stage {
    fn new(scenario: Value) -> Self {
        let count = |value: &Value| value.as_u64().unwrap() as u32;
        let span = |value: &Value| duration(value.as_str().unwrap());
        let limit = |pacer: Pacer, (name, limit): (&String, &Value)| {
            let (most, span) = limit.as_str().unwrap().split_once('/').unwrap();
            pacer.with_limit(name, most.parse().unwrap(), duration(span)).unwrap()
        };
        Self {
            start: Instant::now(),
            policy: policy(&json!({}), &scenario["policy"]),
            budget: configured(&scenario["budget"], |budget: Budget, name, value| match name {
                "reserve" => budget.with_reserve(count(value)).unwrap(),
                "refill" => budget.with_refill(span(value)).unwrap(),
                _ => panic!("the runner lacks {name}"),
            }),
            breaker: configured(&scenario["breaker"], |breaker: Breaker, name, value| match name {
                "threshold" => breaker.with_threshold(count(value)).unwrap(),
                "cooldown" => breaker.with_cooldown(span(value)).unwrap(),
                _ => panic!("the runner lacks {name}"),
            }),
            pacer: configured(&scenario["pacer"], |pacer: Pacer, name, value| match name {
                "concurrency" => pacer.with_concurrency(count(value)).unwrap(),
                "limits" => value.as_object().unwrap().iter().fold(pacer, limit),
                _ => panic!("the runner lacks {name}"),
            }),
            hedger: configured(&scenario["hedger"], |hedger: Hedger, name, value| match name {
                "after" => hedger.with_after(value.as_str().unwrap()).unwrap(),
                "ratio" => hedger.with_ratio(value.as_f64().unwrap()).unwrap(),
                _ => panic!("the runner lacks {name}"),
            }),
            targets: scenario["targets"]
                .as_array()
                .map(|names| Targets::new(names.iter().filter_map(Value::as_str)).unwrap()),
            scenario,
        }
    }

    async fn play(self: Arc<Self>, call: Value) {
        sleep_until(self.start + ms(&call["atMs"]).unwrap()).await;
        let seen = Mutex::new(json!({"startsMs": [], "targets": [], "timeoutsMs": [], "events": []}));
        let note = |list: &str, item| seen.lock().unwrap()[list].as_array_mut().unwrap().push(item);
        let hear = |name: &str, event: &Event<'_, Verdict>| {
            let mut heard = json!({"event": name, "attempt": event.report.attempts});
            if let (Some(wait), Some(source)) = (event.wait, event.wait_source) {
                (heard["waitMs"], heard["waitSource"]) = (in_ms(wait), source.name().into());
            }
            note("events", heard);
        };

        let scripts = call["attempts"].as_array().unwrap();
        let mut scripts = scripts.iter().chain(std::iter::repeat(scripts.last().unwrap()));
        let mut run = retry(&self.policy, |attempt| {
            note("startsMs", in_ms(self.start.elapsed()));
            note("timeoutsMs", attempt.timeout().map(in_ms).into());
            note("targets", attempt.target().into());
            let script = scripts.next().unwrap();
            async move {
                sleep(ms(&script["takesMs"]).unwrap_or_default()).await;
                cost(&script["settle"]).inspect(|cost| attempt.settle(*cost));
                let outcome = &script["outcome"];
                match outcome.as_str() {
                    Some("hang") => pending().await,
                    Some(result) => Ok(result),
                    None => {
                        let verdict =
                            Verdict::from(Kind::from_name(outcome["kind"].as_str().unwrap()).unwrap());
                        Err(ms(&outcome["retryAfterMs"]).map_or(verdict, |wait| verdict.retry_after(wait)))
                    }
                }
            }
        })
        .on(|verdict| *verdict)
        .until(|result| *result == "success")
        .idempotent(self.scenario["idempotent"] != false)
        .cost(cost(&call["cost"]).unwrap_or_default())
        .on_retry_async(|event| {
            hear("retry", event);
            sleep(ms(&self.scenario["hookMs"]).unwrap_or_default())
        })
        .on_give_up(|event| hear("give-up", event))
        .on_success(|event| hear("success", event));
        macro_rules! share {
            ($($name:ident)*) => { $(if let Some(object) = &self.$name { run = run.$name(object); })* };
        }
        share!(budget breaker pacer hedger targets);

        let cancel_at = self.start + ms(&call["cancelAtMs"]).unwrap_or(Duration::from_secs(1 << 24));
        let ended = tokio::time::timeout_at(cancel_at, run).await;
        let mut seen = seen.lock().unwrap().clone();
        seen["endMs"] = in_ms(self.start.elapsed());
        seen["ending"] = match ended {
            Err(_) => "cancelled".into(),
            Ok(Ok(_)) => "succeeded".into(),
            Ok(Err(error)) => {
                let report = error.report();
                seen["report"] = json!({
                    "reason": report.reason.map(|reason| reason.name()),
                    "kind": report.kind.map(Kind::name),
                    "attempts": report.attempts,
                    "retryAfterMs": report.retry_after.map(in_ms),
                });
                "stopped".into()
            }
        };
        for (field, expected) in call["expect"].as_object().unwrap() {
            assert_eq!(seen[field], *expected, "{field} of {}", self.scenario["name"]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn every_scenario_plays_out_as_written() {
    let scenarios: Vec<Value> =
        serde_json::from_str(include_str!("../../tests/vectors/scenarios.json")).unwrap();
    assert!(!scenarios.is_empty());
    for scenario in scenarios {
        let overlaps = scenario["needs"].as_array().is_some_and(|needs| needs.contains(&json!("overlap")));
        let (stage, mut playing) = (Arc::new(Stage::new(scenario)), tokio::task::JoinSet::new());
        for call in stage.scenario["calls"].as_array().unwrap() {
            let play = Arc::clone(&stage).play(call.clone());
            if overlaps { drop(playing.spawn(play)) } else { play.await }
        }
        playing.join_all().await;
    }
}

type Work<'a> = Pin<Box<dyn Future<Output = Result<(), Verdict>> + 'a>>;

/// Polls the branches in their order, until all have ended or one has failed.
async fn all(mut branches: Vec<Work<'_>>) -> Result<(), Verdict> {
    poll_fn(|context| {
        let mut outcome = Ok(());
        branches.retain_mut(|branch| {
            branch.as_mut().poll(context).map(|ended| outcome = outcome.and(ended)).is_pending()
        });
        if branches.is_empty() || outcome.is_err() { Poll::Ready(outcome) } else { Poll::Pending }
    })
    .await
}

struct Layers {
    stage: Stage,
    seen: RefCell<Value>,
}

impl Layers {
    async fn call(&self, call: &Value) -> Result<(), Verdict> {
        let (name, scripts) = (call["name"].as_str().unwrap(), call["attempts"].as_array().unwrap());
        let policy =
            policy(&json!({"maxAttempts": 3, "initialDelay": "1s", "jitter": "none"}), &call["policy"]);
        let mut run = retry(&policy, |_| {
            let starts = &mut self.seen.borrow_mut()["startsMs"][name];
            let earlier = starts.as_array().cloned().unwrap_or_default();
            let script = scripts.get(earlier.len()).or(scripts.last()).unwrap();
            *starts = [earlier, vec![in_ms(self.stage.start.elapsed())]].concat().into();
            self.steps(script)
        })
        .on(|verdict| *verdict)
        .cost(cost(&call["cost"]).unwrap_or_default());
        if let Some(idempotent) = call["idempotent"].as_bool() {
            run = run.idempotent(idempotent);
        }
        for role in call["uses"].as_array().into_iter().flatten() {
            run = match role.as_str().unwrap() {
                "pacer" => run.pacer(self.stage.pacer.as_ref().unwrap()),
                "breaker" => run.breaker(self.stage.breaker.as_ref().unwrap()),
                _ => run.hedger(self.stage.hedger.as_ref().unwrap()),
            };
        }
        let ended = run.run().await;
        self.seen.borrow_mut()["endings"][name] = ended.as_ref().map_or_else(
            |error| {
                let report = error.report();
                json!({
                    "reason": report.reason.map(|reason| reason.name()),
                    "kind": report.kind.map(Kind::name),
                    "mayHaveTakenEffect": report.may_have_taken_effect,
                })
            },
            |()| "succeeded".into(),
        );
        ended.map_err(|error| error.into_last().unwrap_or_default())
    }

    fn steps<'a>(&'a self, steps: &'a Value) -> Work<'a> {
        Box::pin(async move {
            for step in steps.as_array().unwrap() {
                if let Some(delay) = ms(&step["sleepMs"]) {
                    sleep(delay).await;
                } else if let Some(kind) = step["fail"].as_str() {
                    return Err(Kind::from_name(kind).unwrap().into());
                } else if let Some(branches) = step["all"].as_array() {
                    all(branches.iter().map(|branch| self.steps(branch)).collect()).await?;
                } else if let (Err(failure), false) = (self.call(&step["call"]).await, step["ignore"] == true)
                {
                    return Err(failure);
                }
            }
            Ok(())
        })
    }
}

#[tokio::test(start_paused = true)]
async fn every_nesting_plays_out_as_written() {
    let mut scenarios: Vec<Value> =
        serde_json::from_str(include_str!("../../tests/vectors/layers.json")).unwrap();
    scenarios.retain(|scenario| scenario["needs"].is_null() || scenario["needs"] == json!(["overlap"]));
    assert!(!scenarios.is_empty());
    for scenario in scenarios {
        let layers = Layers { stage: Stage::new(scenario.clone()), seen: json!({}).into() };
        let play = |call| -> Work<'_> {
            let steps = json!([{"sleepMs": Value::get(call, "atMs")}, {"call": call, "ignore": true}]);
            let layers = &layers;
            Box::pin(async move { layers.steps(&steps).await })
        };
        all(scenario["calls"].as_array().unwrap().iter().map(play).collect()).await.unwrap();

        let mut seen = layers.seen.into_inner();
        for limit in layers.stage.pacer.iter().flat_map(|pacer| pacer.snapshot().limits) {
            seen["used"][&*limit.name] = limit.used.into();
        }
        for (field, expected) in scenario["expect"].as_object().unwrap() {
            for (name, expected) in expected.as_object().unwrap() {
                assert_eq!(seen[field][name], *expected, "{field} of {name} in {}", scenario["name"]);
            }
        }
    }
}
