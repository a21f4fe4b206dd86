// Calls inside calls on real threads, where the vectors of layers do not reach. It is C++20, for std::stop_token.
#include <future>
#include <random>
#include <ritenta.hpp>
#include <thread>

#include "check.h"

using namespace std::chrono_literals;
using ritenta::Attempt;
using ritenta::Failure;
using ritenta::Options;

static const auto quick = ritenta::Policy::from_json(R"({"maxAttempts": 3, "initialDelay": "0s", "deadline": "2m"})");

// The report of a run, whether or not it succeeds.
template <class Work>
static ritenta_report report_of(Options options, Work work, const ritenta::Policy &policy = quick) {
  ritenta_report last{};
  options.on_success = options.on_give_up = [&](const ritenta_report &report) { last = report; };
  try {
    ritenta::retry(policy, work, options);
  } catch (const std::exception &) {
  }
  return last;
}

static void a_payment_that_another_thread_lost_is_known_by_its_exception() {
  int charges = 0;
  Options payment;
  payment.idempotent = false;
  const auto charge = [&] { charges++, throw std::runtime_error("the reply was lost"); };
  const auto pay = [&] { std::async(std::launch::async, [&] { ritenta::retry(quick, charge, payment); }).get(); };
  const auto wrap = [&] {
    try {
      pay();
    } catch (const std::exception &) {
      std::throw_with_nested(std::runtime_error("the checkout failed"));
    }
  };
  CHECK(report_of({}, pay).reason == RITENTA_REASON_UNSAFE && charges == 1);
  CHECK(report_of({}, wrap).reason == RITENTA_REASON_UNSAFE && charges == 2);
  CHECK(report_of({}, charge).reason == RITENTA_REASON_ATTEMPTS);
}

static void a_poll_is_new_work_though_an_earlier_one_left_a_doubt() {
  Options payment;
  payment.idempotent = false;
  const ritenta_report report = report_of({}, [&](const Attempt &attempt) {
    if (attempt.number == 2) throw Failure(RITENTA_KIND_REFUSED);
    report_of(payment, [] {});
    if (attempt.number == 1) throw Failure::not_yet();
  });
  CHECK(report.reason == 0 && report.attempts == 3);
}

// Each thread makes seeded nestings of up to three layers on one pacer and one breaker. Some inner calls run on a
// thread of their own, and some lose their reply.
static void seeded_nestings_repeat_no_lost_charge_and_keep_to_concurrency() {
  constexpr int PLACES = 2;
  const char *count = getenv("RITENTA_NESTINGS");
  ritenta::Pacer pacer;
  ritenta::Breaker breaker;
  pacer.set_concurrency(PLACES);
  breaker.set(RITENTA_SETTING_THRESHOLD, 1000000);
  std::atomic<int> flying = 0, faults = 0, successes = 0, seeds = count ? atoi(count) : 400;
  const int total = seeds;
  const auto play = [&](unsigned seed) {
    std::mt19937 random(seed);
    int lost = 0, charges = 0;
    std::function<void(unsigned, const Attempt *)> layer = [&](unsigned depth, const Attempt *outer) {
      Options options;
      options.pacer = &pacer, options.breaker = &breaker, options.outer = outer;
      if (depth == 0) options.idempotent = false;
      const auto work = [&](const Attempt &attempt) {
        if (depth > 0 && random() % 2) return layer(depth - 1, nullptr);
        if (depth > 0) return std::async(std::launch::async, layer, depth - 1, &attempt).get();
        faults += ++flying > PLACES;
        std::this_thread::yield();
        flying--;
        const auto fate = random() % 5;
        if (fate < 2) throw Failure(RITENTA_KIND_REFUSED);
        charges++;
        if (fate == 2) lost++, throw Failure(RITENTA_KIND_UNKNOWN);
      };
      ritenta::retry(quick, work, options);
    };
    Options outermost;
    outermost.pacer = &pacer;
    const ritenta_report report = report_of(outermost, [&] { layer(static_cast<unsigned>(random() % 3), nullptr); });
    faults += charges > 1 || report.reason == RITENTA_REASON_DEADLINE || (lost > 0 && !report.may_have_taken_effect);
    successes += report.reason == 0;
  };
  {
    std::vector<std::jthread> threads;
    for (int index = 0; index < 3 * PLACES; index++) {
      threads.emplace_back([&] {
        for (int seed; (seed = seeds--) > 0;) play(static_cast<unsigned>(seed));
      });
    }
  }
  CHECK(faults == 0 && successes > total / 2 && pacer.read().waiting == 0);
}

static void a_stop_token_ends_a_wait_of_an_hour() {
  const auto slow = ritenta::Policy::Builder().set(RITENTA_OPTION_DELAYS, {1h}).build();
  std::promise<void> waits;
  ritenta_report report{};
  std::jthread worker([&](std::stop_token token) {
    Options options;
    options.stop_token = token;
    options.on_retry = [&](auto &, auto &, auto) { waits.set_value(); };
    const auto refused = [] { throw Failure(RITENTA_KIND_REFUSED); };
    report = report_of(options, refused, slow);
  });
  waits.get_future().wait();
  std::this_thread::sleep_for(10ms);
  worker.request_stop();
  worker.join();
  CHECK(report.reason == RITENTA_REASON_CANCELLED);
}

static void callers_that_cancel_in_mid_attempt_leave_the_breaker_closed() {
  ritenta::Breaker breaker;
  breaker.set(RITENTA_SETTING_THRESHOLD, 2);
  for (int caller = 0; caller < 3; caller++) {
    std::stop_source source;
    Options options;
    options.breaker = &breaker, options.stop_token = source.get_token();
    const auto report = report_of(options, [&] { source.request_stop(), throw std::runtime_error("aborted"); });
    CHECK(report.reason == RITENTA_REASON_CANCELLED && report.may_have_taken_effect);
  }
  CHECK(breaker.read().state == RITENTA_BREAKER_CLOSED);
}

int main() {
  TEST(a_payment_that_another_thread_lost_is_known_by_its_exception());
  TEST(a_poll_is_new_work_though_an_earlier_one_left_a_doubt());
  TEST(seeded_nestings_repeat_no_lost_charge_and_keep_to_concurrency());
  TEST(a_stop_token_ends_a_wait_of_an_hour());
  TEST(callers_that_cancel_in_mid_attempt_leave_the_breaker_closed());
  return finish();
}
