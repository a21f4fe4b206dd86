// Limits, targets and the breaker in ritenta.hpp, where the scenario vectors do not reach.
#include <atomic>
#include <ritenta.hpp>
#include <thread>

#include "check.h"

using namespace std::chrono_literals;
using ritenta::Attempt;
using ritenta::Failure;
using ritenta::Policy;

static const Policy quick = Policy::from_json(R"({"maxAttempts": 3, "initialDelay": "0s", "deadline": "10m"})");

struct InstantClock : ritenta::Clock {
  ritenta::Duration time{};
  ritenta::Duration now() override { return time; }
  void sleep(ritenta::Duration delay) override { time += delay; }
};

// The report of a run that must stop.
template <class Work>
static ritenta_report stopped(ritenta::Options options, Work work) {
  ritenta_report last{};
  options.on_give_up = [&](const ritenta_report &report) { last = report; };
  try {
    ritenta::retry(quick, work, options);
  } catch (const std::exception &) {
    return last;
  }
  CHECK(!"the run stops");
  return last;
}

static void threads_that_take_two_pacers_in_either_order_never_pass_their_limits() {
  ritenta::Pacer one, other;
  one.set_concurrency(1), other.set_concurrency(2);
  ritenta::Targets forwards({{"one", &one}, {"other", &other}}), backwards({{"other", &other}, {"one", &one}});
  std::atomic<int> in_one = 0, in_other = 0, excesses = 0;
  const auto work = [&](const Attempt &attempt) {
    std::atomic<int> &flying = attempt.target == "one" ? in_one : in_other;
    excesses += ++flying > (attempt.target == "one" ? 1 : 2);
    std::this_thread::yield();
    flying--;
  };
  std::vector<std::thread> threads;
  for (int index = 0; index < 8; index++) {
    threads.emplace_back([&, index] {
      ritenta::Options options;
      options.targets = index % 2 ? &forwards : &backwards;
      for (int call = 0; call < 100; call++) ritenta::retry(quick, work, options);
    });
  }
  for (auto &thread : threads) thread.join();
  CHECK(excesses == 0 && one.read().waiting == 0 && other.read().waiting == 0);
}

static void a_settled_cost_wakes_a_call_that_would_wait_for_minutes() {
  ritenta::Pacer pacer;
  ritenta::Options options;
  pacer.add_limit("tokens", "100/9m");
  options.pacer = &pacer, options.cost = {{"tokens", 90}};
  std::thread waiter;
  const auto work = [&](const Attempt &attempt) {
    waiter = std::thread([&] {
      ritenta::retry(
          quick, [] {}, options);
    });
    while (pacer.read().waiting == 0) std::this_thread::yield();
    attempt.settle({{"tokens", 10}});
  };
  std::atomic<uint64_t> longest = 0;
  options.on_success = [&](const ritenta_report &report) { longest += report.elapsed; };
  ritenta::retry(quick, work, options);
  waiter.join();
  CHECK(longest < 9 * 60 * SECOND);
}

static void the_limit_that_a_reply_reports_holds_the_next_run_back() {
  ritenta_reply reply;
  ritenta_event event;
  OK(ritenta_reply_init(&reply, 200) || ritenta_reply_header_line(&reply, TEXT("RateLimit: \"day\";r=0;t=3600")));
  OK(ritenta_reply_event(&reply, 1, 0, &event));
  ritenta::Pacer pacer;
  ritenta::Options options;
  options.pacer = &pacer;
  ritenta::retry(
      quick, [&](const Attempt &attempt) { attempt.report_limits(event); }, options);
  const ritenta_report report = stopped(options, [] {});
  CHECK(report.reason == RITENTA_REASON_DEADLINE && report.attempts == 0);
}

static void a_probe_that_is_refused_keeps_the_breaker_open_though_on_declines_it() {
  InstantClock clock;
  ritenta::Breaker breaker;
  ritenta::Options options;
  breaker.set(RITENTA_SETTING_THRESHOLD, 1);
  options.breaker = &breaker, options.clock = &clock;
  options.on = [](auto &) { return Failure(RITENTA_KIND_PERMANENT); };
  stopped(options, [] { throw std::runtime_error("no such row"); });
  CHECK(breaker.read().state == RITENTA_BREAKER_CLOSED);
  for (int round = 0; round < 2; round++, clock.time += 1min) {
    CHECK(stopped(options, [] { throw std::system_error(ECONNREFUSED, std::generic_category()); }).attempts == 1);
    CHECK(breaker.read().state == RITENTA_BREAKER_OPEN);
  }
}

static void what_a_failure_shows_decides_which_target_is_next() {
  const auto asked = [](ritenta::Options options, const Failure &failure) {
    ritenta::Targets targets({"a", "b"});
    std::string names;
    options.targets = &targets;
    stopped(options, [&](const Attempt &attempt) { names += attempt.target, throw failure; });
    return names;
  };
  ritenta::Options keyed, payment;
  keyed.by_key = true, payment.idempotent = false;
  Failure bad_key(RITENTA_KIND_PERMANENT), redirected(RITENTA_KIND_THROTTLED);
  bad_key.rejected = redirected.doubt = true;
  CHECK(asked({}, Failure(RITENTA_KIND_UNKNOWN)) == "aba" && asked(keyed, Failure(RITENTA_KIND_UNKNOWN)) == "aaa");
  CHECK(asked({}, bad_key) == "ab" && asked({}, Failure(RITENTA_KIND_PERMANENT)) == "a");
  CHECK(asked({}, redirected) == "aba" && asked(payment, redirected) == "a");
}

static Failure failure_of(uint32_t status, const char *body) {
  ritenta_reply reply;
  ritenta_event event;
  OK(ritenta_reply_init(&reply, status) || ritenta_reply_body(&reply, TEXT(body)));
  OK(ritenta_reply_event(&reply, 1, 0, &event));
  return Failure(event);
}

static void a_prompt_that_is_too_long_moves_on_and_says_why() {
  const Failure too_long = failure_of(400, R"({"error": {"code": "context_length_exceeded"}})");
  CHECK(std::string(too_long.what()) == "permanent, HTTP 400, context_length_exceeded");
  ritenta::Targets targets({"small", "large"});
  ritenta::Options options;
  options.targets = &targets;
  const auto ask = [&](const Attempt &attempt) { return attempt.target == "small" ? throw too_long : 7; };
  CHECK(ritenta::retry(quick, ask, options) == 7);
  options.on = ritenta::classify_error;
  CHECK(ritenta::retry(quick, ask, options) == 7);
}

static void a_backup_that_cannot_serve_does_not_hide_the_first_target_s_error() {
  InstantClock clock;
  ritenta::Targets targets({"first", "backup"});
  ritenta::Options options;
  options.targets = &targets, options.clock = &clock;
  const auto ask = [](const Attempt &attempt) {
    throw attempt.target == "first" ? Failure(RITENTA_KIND_QUOTA, "spent") : failure_of(404, "");
  };
  try {
    ritenta::retry(quick, ask, options);
  } catch (const Failure &failure) {
    CHECK(std::string(failure.what()) == "spent");
  }
}

static void a_pacer_that_a_target_s_own_would_hide_is_refused() {
  ritenta::Pacer own, hidden;
  ritenta::Targets targets({{"a", &own}});
  ritenta::Options options;
  options.targets = &targets, options.pacer = &hidden;
  CHECK(stopped(options, [] {}).attempts == 0);
}

static void a_hook_that_outlasts_the_deadline_keeps_the_run_from_the_next_target() {
  InstantClock clock;
  ritenta::Targets targets({"a", "b"});
  ritenta::Options options;
  options.targets = &targets, options.clock = &clock;
  options.on_retry = [&](auto &, auto &, auto) { clock.sleep(1h); };
  const ritenta_report report = stopped(options, [] { throw Failure(RITENTA_KIND_REFUSED); });
  CHECK(report.reason == RITENTA_REASON_DEADLINE && report.attempts == 1);
}

int main() {
  TEST(threads_that_take_two_pacers_in_either_order_never_pass_their_limits());
  TEST(a_settled_cost_wakes_a_call_that_would_wait_for_minutes());
  TEST(the_limit_that_a_reply_reports_holds_the_next_run_back());
  TEST(a_probe_that_is_refused_keeps_the_breaker_open_though_on_declines_it());
  TEST(what_a_failure_shows_decides_which_target_is_next());
  TEST(a_prompt_that_is_too_long_moves_on_and_says_why());
  TEST(a_backup_that_cannot_serve_does_not_hide_the_first_target_s_error());
  TEST(a_pacer_that_a_target_s_own_would_hide_is_refused());
  TEST(a_hook_that_outlasts_the_deadline_keeps_the_run_from_the_next_target());
  return finish();
}
