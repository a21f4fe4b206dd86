// The scenario vectors, through ritenta::retry on a virtual clock. It blocks, so those that overlap are left out.
#include <ritenta.hpp>

#include "scenario.hpp"

using ritenta::Duration;
using ritenta::Failure;

// Time passes only in sleeps, and a sleep ends early where the scenario cancels the call.
struct VirtualClock : ritenta::Clock {
  uint64_t time = 0, cancel_at = RITENTA_NONE;
  std::optional<ritenta::Cancellation> cancellation;

  Duration now() override { return Duration(time); }
  void sleep(Duration delay) override { pass(static_cast<uint64_t>(delay.count())); }

  void pass(uint64_t length) {
    time = length < cancel_at - time ? time + length : cancel_at;
    if (time == cancel_at) cancellation->cancel();
  }
};

// Nothing interrupts an attempt, so this one watches its own timeout and the cancellation, as real work would.
static void act(const value *script, const ritenta::Attempt &attempt, uint64_t timeout, VirtualClock &clock) {
  const value *outcome = field(script, "outcome");
  const bool hangs = same(outcome->text, "hang");
  clock.pass(hangs ? timeout : or_zero(ms(field(script, "takesMs"))));
  attempt.settle(cost_of(field(script, "settle")));
  if (hangs || clock.cancellation->cancelled()) throw Failure(RITENTA_KIND_UNKNOWN);
  if (same(outcome->text, "not-yet")) throw Failure::not_yet();
  if (same(outcome->text, "success")) return;
  throw Failure(ritenta_outcome{kind_named(text(outcome, "kind")), ms(field(outcome, "retryAfterMs")), "", 0});
}

static void play_call(const value *scenario, const value *call, ritenta::Options options, VirtualClock &clock) {
  witness seen{call, 0, 0};
  ritenta_report last{};
  clock.time = ms(field(call, "atMs"));
  clock.cancel_at = ms(field(call, "cancelAtMs"));
  options.clock = &clock;
  options.cancellation = &clock.cancellation.emplace();
  options.cost = cost_of(field(call, "cost"));
  options.on_retry = [&](auto &, const ritenta_report &report, Duration wait) {
    saw_event(&seen, "retry", report.attempts, static_cast<uint64_t>(wait.count()), nullptr);
    clock.pass(or_zero(ms(field(scenario, "hookMs"))));
  };
  options.on_success = [&](const ritenta_report &report) {
    saw_event(&seen, "success", (last = report).attempts, RITENTA_NONE, "");
  };
  // In C++ this hook hears of a cancellation too.
  options.on_give_up = [&](const ritenta_report &report) {
    last = report;
    if (report.reason != RITENTA_REASON_CANCELLED) saw_event(&seen, "give-up", report.attempts, RITENTA_NONE, "");
  };
  const auto work = [&](const ritenta::Attempt &attempt) {
    const uint64_t timeout = attempt.timeout ? static_cast<uint64_t>(attempt.timeout->count()) : RITENTA_NONE;
    act(saw_start(&seen, clock.time, std::string(attempt.target).c_str(), timeout), attempt, timeout, clock);
  };
  try {
    ritenta::retry(ritenta::Policy(policy_of(scenario)), work, options);
    CHECK(last.reason == 0);
  } catch (const ritenta::RetryError &) {
    CHECK(last.reason == RITENTA_REASON_CANCELLED || last.attempts == 0);
  } catch (const Failure &failure) {
    CHECK(last.reason != RITENTA_REASON_CANCELLED && last.kind == failure.kind);
  }
  saw_end(&seen, clock.time, last);
}

static void play(const value *scenario) {
  ritenta::Budget budget;
  ritenta::Breaker breaker;
  ritenta::Pacer pacer;
  std::vector<ritenta::Target> list;
  std::optional<ritenta::Targets> targets;
  configure(scenario, budget, breaker, pacer);
  EACH(each, field(scenario, "targets")) list.emplace_back(each->text);

  ritenta::Options options;
  options.idempotent = idempotent_of(scenario);
  if (field(scenario, "budget")->key) options.budget = &budget;
  if (field(scenario, "breaker")->key) options.breaker = &breaker;
  if (field(scenario, "pacer")->key) options.pacer = &pacer;
  if (!list.empty()) options.targets = &targets.emplace(list);
  VirtualClock clock;
  EACH(call, field(scenario, "calls")) play_call(scenario, call, options, clock);
}

int main() {
  run_cases("scenarios", play,
            [](const value *scenario) -> int { return !lists(field(scenario, "needs"), "overlap"); });
  return finish();
}
