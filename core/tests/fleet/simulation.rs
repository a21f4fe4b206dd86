//! The invariants of admission, under whatever features, load and faults a seed picks.

use std::ops::Range;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use ritenta::limits::{Bench, Cost, Limits};
use ritenta::{Breaker, Budget, Kind, MILLISECOND, Micros, Pacer, Policy, SECOND};

use crate::crowds::failing;
use crate::process::Process;
use crate::store::Store;
use crate::sweep::sweep;
use crate::world::{Arrival, Caller, Fate, History, Mishap, Reply, World};

/// Faults strike in the first of these. The second begins 15 s after the last of them.
const TROUBLE: Range<Micros> = 2 * SECOND..8 * SECOND;
const HEALED: Range<Micros> = 23 * SECOND..45 * SECOND;
/// The calls go on until the end of this if the service has failed.
const RECOVERED: Range<Micros> = 45 * SECOND..55 * SECOND;
const STAY: Micros = 3 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Limit {
    Concurrency(u64),
    Requests(u64),
    /// So many calls' worth a second. Each is estimated at 1,000 tokens, and settles at 250.
    Tokens(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Network {
    Sound,
    /// Each instance's first connection takes this long.
    Cold(Micros),
    Repeats,
    /// The store does nothing for this long, and then catches up.
    Stalls(Micros),
    /// Messages and replies are lost, late and repeated.
    Wild,
    Away,
}

/// What the service does to most requests during the trouble.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Service {
    Healthy,
    Fails,
    /// It asks for a wait of this long.
    Throttles(Micros),
}

#[derive(Clone, Copy, Debug)]
struct Scene {
    seed: u64,
    instances: usize,
    has_fleet: bool,
    limit: Limit,
    /// The calls that come, in hundredths of the capacity, and how long an attempt takes on average.
    load: u64,
    takes: Micros,
    /// Whether callers give a deadline, and otherwise leave by a signal that the library cannot foresee.
    has_deadline: bool,
    has_breaker: bool,
    has_budget: bool,
    has_targets: bool,
    /// Whether some callers also leave at random during the trouble.
    cancels: bool,
    mishap: Option<(Micros, Mishap)>,
    network: Network,
    latency: Micros,
    service: Service,
    /// Whether one call in five has a higher priority, and whether one in five goes through an inner call.
    has_priority: bool,
    nests: bool,
}

impl Scene {
    fn of(seed: u64) -> Self {
        let random = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
        let (has_fleet, size) = (random.random_bool(0.75), random.random_range(2..=5));
        let instances = if has_fleet { *[1, 2, 4].choose(random).unwrap() } else { 1 };
        let mishap = *[Mishap::Dies, Mishap::PausesFor(3 * SECOND)].choose(random).unwrap();
        let mishap = (random.random_range(TROUBLE.start..TROUBLE.end - 3 * SECOND), mishap);
        let stall = Network::Stalls(random.random_range(300..3000) * MILLISECOND);
        let networks = [
            Network::Sound,
            Network::Cold(300 * MILLISECOND),
            Network::Repeats,
            stall,
            Network::Wild,
            Network::Away,
        ];
        Self {
            seed,
            instances,
            has_fleet,
            limit: *[Limit::Concurrency(size - 1), Limit::Requests(size), Limit::Tokens(size + 3)]
                .choose(random)
                .unwrap(),
            load: *[40, 200, 200, 1000].choose(random).unwrap(),
            takes: random.random_range(400..700) * MILLISECOND,
            has_deadline: random.random(),
            has_breaker: random.random(),
            has_budget: random.random(),
            has_targets: random.random_bool(0.2),
            cancels: random.random(),
            mishap: Some(mishap).filter(|_| instances > 1 && random.random()),
            network: if has_fleet { *networks.choose(random).unwrap() } else { Network::Sound },
            latency: *[200, 2 * MILLISECOND, 8 * MILLISECOND].choose(random).unwrap(),
            service: *[Service::Healthy, Service::Healthy, Service::Fails, Service::Throttles(SECOND)]
                .choose(random)
                .unwrap(),
            has_priority: random.random_bool(0.3),
            nests: random.random_bool(0.3),
        }
    }

    /// The same with a healthy service, and calls that are all alike.
    fn plain(seed: u64) -> Self {
        Self { service: Service::Healthy, has_priority: false, nests: false, ..Self::of(seed) }
    }

    /// The time for each call at full capacity. A limit is kept for a tenth longer than its span. Tokens allow more
    /// than this, by as much as the estimates are too high.
    fn gap(&self) -> Micros {
        match self.limit {
            Limit::Concurrency(places) => self.takes / places,
            Limit::Requests(most) | Limit::Tokens(most) => 1_100 * MILLISECOND / most,
        }
    }

    fn objects(&self) -> Process {
        let mut limits = Limits::default();
        match self.limit {
            Limit::Concurrency(places) => limits.set_concurrency(places),
            Limit::Requests(most) => limits.add("requests", most, SECOND),
            Limit::Tokens(most) => limits.add("tokens", most * 1000, SECOND),
        }
        .unwrap();
        Process {
            budget: self.has_budget.then(Budget::default),
            breaker: self.has_breaker.then(|| Breaker::default().with_cooldown(5 * SECOND).unwrap()),
            pacer: Some((Pacer::default(), limits)),
            benches: if self.has_targets { ["a", "b"].map(Bench::new).into() } else { Vec::new() },
            shared: [self.has_fleet; 4],
        }
    }

    fn fate(&self, random: &mut Xoshiro256PlusPlus, now: Micros) -> Fate {
        let (latency, is_troubled) = (self.latency, TROUBLE.contains(&now));
        let mut wild = || {
            random
                .random_bool(0.8)
                .then(|| latency + random.random_range(0..2) * random.random_range(0..SECOND))
        };
        match self.network {
            Network::Cold(connects) if now < connects => Fate(vec![connects - now], Some(latency)),
            Network::Repeats if is_troubled => Fate(vec![latency, latency * 20], Some(latency)),
            Network::Stalls(stall) if (TROUBLE.start..TROUBLE.start + stall).contains(&now) => {
                Fate(vec![TROUBLE.start + stall - now], Some(latency))
            }
            Network::Wild if is_troubled && now + SECOND < TROUBLE.end => {
                Fate([wild(), wild()].into_iter().flatten().collect(), wild())
            }
            Network::Away if is_troubled => Fate(vec![], None),
            _ => Fate(vec![latency], Some(latency)),
        }
    }

    fn play(&self, store: &mut Store) -> (History, Vec<Micros>) {
        let random = &mut Xoshiro256PlusPlus::seed_from_u64(!self.seed);
        let gap = self.gap() * 100 / self.load;
        let end = if self.service == Service::Healthy { HEALED.end } else { RECOVERED.end };
        let times: Vec<Micros> =
            (0..end / gap).map(|call| call * gap + random.random_range(0..gap / 2)).collect();
        let survivors = self.instances - usize::from(matches!(self.mishap, Some((_, Mishap::Dies))));
        let mut caller = |at: &Micros| {
            let cancels =
                self.cancels && TROUBLE.contains(&(at + SECOND)) && TROUBLE.contains(at) && random.random();
            let leaves_after = if cancels {
                Some(random.random_range(1..SECOND))
            } else {
                (!self.has_deadline).then_some(STAY)
            };
            let instance = random.random_range(0..if *at < TROUBLE.end { self.instances } else { survivors });
            let priority = (self.has_priority && random.random_bool(0.2)).into();
            Caller {
                instance: Some(instance),
                priority,
                leaves_after,
                nests: self.nests && random.random_bool(0.2),
            }
        };
        let callers: Vec<Caller> = times.iter().map(&mut caller).collect();
        let tokens = |amount| Cost::default().with("tokens", amount).unwrap();
        let arrivals: Vec<Arrival> = times.iter().map(|at| Arrival::At(*at, tokens(1000))).collect();

        store.empty();
        let policy =
            Policy::from_json(if self.has_deadline { r#"{"deadline": "3s"}"# } else { "{}" }).unwrap();
        let mut world = World::new(policy, vec![self.objects(); self.instances], store);
        let mut network = Xoshiro256PlusPlus::seed_from_u64(self.seed);
        world.caller = Box::new(|call| callers[call]);
        world.network = Box::new(move |_, now| self.fate(&mut network, now));
        self.mishap.inspect(|(at, mishap)| world.strike(self.instances - 1, *at, *mishap));
        let history = world.run(&arrivals, |request| {
            let takes = self.takes * (90 + request.call as u64 * 7 % 21) / 100;
            let reply = match self.service {
                _ if !TROUBLE.contains(&request.at) || request.call % 8 == 0 => Reply::default(),
                Service::Healthy => Reply::default(),
                Service::Fails => failing(Kind::Refused, None),
                Service::Throttles(wait) => failing(Kind::Throttled, Some(wait)),
            };
            Reply { takes, real_cost: Some(tokens(250)), ..reply }
        });
        (history, times)
    }

    /// While the store answers, no limit is exceeded. Nothing ever starts after its deadline.
    fn is_safe(&self, history: &History, times: &[Micros]) -> bool {
        let answers_from = match self.network {
            Network::Sound | Network::Cold(_) | Network::Repeats => 0,
            Network::Stalls(stall) => TROUBLE.start + stall + 2 * SECOND,
            Network::Wild | Network::Away => TROUBLE.end + 2 * SECOND,
        };
        let during = answers_from..Micros::MAX;
        let is_within = match self.limit {
            Limit::Concurrency(places) => history.most_in_flight(during) as u64 <= places,
            Limit::Requests(most) => history.most_starts(SECOND, during) as u64 <= most,
            Limit::Tokens(most) => {
                history.requests.iter().filter(|last| during.contains(&last.at.saturating_sub(SECOND))).all(
                    |last| {
                        let in_span = history
                            .requests
                            .iter()
                            .zip(&history.ends)
                            .filter(|(each, _)| (each.at..each.at + SECOND).contains(&last.at));
                        in_span.map(|(_, (end, _))| if *end <= last.at { 250 } else { 1000 }).sum::<u64>()
                            <= most * 1000
                    },
                )
            }
        };
        // A call that comes while its process is paused begins afterwards.
        let paused_for = if let Some((_, Mishap::PausesFor(pause))) = self.mishap { pause } else { 0 };
        is_within
            && history.requests.iter().all(|request| request.at <= times[request.call] + STAY + paused_for)
    }

    /// Whatever the network does, each instance goes past a limit by at most one call and a fifth of the rate.
    fn is_bounded(&self, history: &History) -> bool {
        let (instances, seconds) = (self.instances as u64, (TROUBLE.end - TROUBLE.start) / SECOND);
        let starts = history.requests.iter().filter(|request| TROUBLE.contains(&request.at)).count() as u64;
        match self.limit {
            Limit::Concurrency(places) => history.most_in_flight(0..Micros::MAX) as u64 <= places + instances,
            Limit::Requests(most) => starts <= most * seconds * 6 / 5 + instances,
            Limit::Tokens(most) => starts * 250 <= most * 1000 * seconds * 6 / 5 + instances * 1000,
        }
    }

    /// Under overload 85% of the capacity goes to calls that succeed. Otherwise every call succeeds.
    fn is_busy(&self, history: &History, times: &[Micros], during: Range<Micros>) -> bool {
        if self.load < 100 {
            return times
                .iter()
                .zip(&history.endings)
                .all(|(at, ending)| !during.contains(at) || ending.is_none());
        }
        history.successes(during.clone()) as u64 * 100 >= (during.end - during.start) / self.gap() * 85
    }

    /// After a service has failed, a fleet is at least half as busy as one process would be. A learned rate is another
    /// matter: it rests on a few refusals and recovers ever faster, so two learners soon differ many times over.
    fn recovers(&self, history: &History, store: &mut Store) -> bool {
        if self.service != Service::Fails {
            return history.successes(HEALED.start..RECOVERED.end) > 0;
        }
        let alone = Self { has_fleet: false, instances: 1, mishap: None, network: Network::Sound, ..*self };
        history.successes(RECOVERED) * 2 >= alone.play(store).0.successes(RECOVERED)
    }

    fn check(&self, store: &mut Store) -> Result<(), &'static str> {
        let must = |holds: bool, invariant| if holds { Ok(()) } else { Err(invariant) };
        let (history, times) = self.play(store);
        must(self.is_safe(&history, &times), "safe")?;
        must(self.is_bounded(&history), "bounded")?;
        if self.service != Service::Healthy {
            return must(self.recovers(&history, store), "healing");
        }
        must(!history.breaker_opened, "busy: a breaker opened on a healthy service")?;
        must(self.is_busy(&history, &times, HEALED), "healing")?;
        let busy_from = match (self.network, self.mishap) {
            (Network::Wild | Network::Away, _) | (_, Some(_)) => HEALED.start,
            _ if self.cancels && self.load < 100 => TROUBLE.end,
            (Network::Stalls(stall), _) => TROUBLE.start + stall + 2 * SECOND,
            _ => 0,
        };
        must(self.is_busy(&history, &times, busy_from..HEALED.end), "busy")?;
        if self.has_fleet && self.instances == 1 && self.network == Network::Sound {
            let (alone, _) = Self { has_fleet: false, ..*self }.play(store);
            let (with, without) = (history.successes(0..HEALED.end), alone.successes(0..HEALED.end));
            must(with.abs_diff(without) * 10 <= without, "alike")?;
        }
        Ok(())
    }
}

#[test]
fn admission_is_safe_busy_healing_and_alike() {
    sweep(|seed, store| {
        let scene = Scene::of(seed);
        scene.check(store).map_err(|invariant| format!("not {invariant}: {scene:?}"))
    });
}

#[test]
fn a_place_that_is_freed_while_a_question_is_on_its_way_is_soon_used() {
    assert_eq!(Scene::plain(1612).check(&mut Store::start()), Ok(()));
}

#[test]
fn callers_who_leave_sooner_than_attempts_usually_end_open_no_breaker() {
    assert_eq!(Scene::plain(9736).check(&mut Store::start()), Ok(()));
}

#[test]
fn a_process_that_is_paused_while_the_store_is_away_asks_before_it_uses_its_share() {
    let store = &mut Store::start();
    for seed in [2538, 2841, 5355, 5369, 5886] {
        assert_eq!(Scene::plain(seed).check(store), Ok(()), "seed {seed}");
    }
}

#[test]
fn processes_that_each_last_held_most_places_keep_to_their_shares_while_the_store_is_away() {
    assert_eq!(Scene::of(7076).check(&mut Store::start()), Ok(()));
}
