// ritenta.hpp.
#include <atomic>
#include <memory>
#include <ritenta.hpp>
#include <thread>

#include "check.h"

using namespace std::chrono_literals;
using ritenta::Failure;
using ritenta::Policy;

static const Policy quick = Policy::from_json(R"({"maxAttempts": 4, "initialDelay": "1ms", "jitter": "none"})");
static const Policy slow = Policy::Builder().set(RITENTA_OPTION_DELAYS, {1h, 2h}).build();

template <class Error, class Call>
static std::optional<Error> thrown(Call call) {
  try {
    call();
  } catch (const Error &error) {
    return error;
  }
  return std::nullopt;
}

// How many calls are made when each throws this, and it comes back out as it was.
template <class Error>
static int calls(const Error &error, const ritenta::Options &options = {}, const Policy &policy = quick) {
  int count = 0;
  CHECK(thrown<Error>([&] {
    ritenta::retry(
        policy, [&] { count++, throw error; }, options);
  }));
  return count;
}

static void a_result_comes_back_whatever_its_type() {
  int place = 0;
  const auto owned = ritenta::retry(quick, [](const ritenta::Attempt &attempt) {
    if (attempt.number < 3) throw std::runtime_error("not yet");
    return std::make_unique<uint32_t>(attempt.number);
  });
  CHECK(*owned == 3);
  CHECK(&ritenta::retry(quick, [&]() -> int & { return place; }) == &place);
  ritenta::retry(quick, [&] { place++; });
  CHECK(place == 1);
}

static void four_attempts_have_three_waits_and_one_give_up() {
  std::vector<ritenta::Duration> waits;
  std::vector<uint32_t> reasons;
  ritenta::Options options;
  options.on_retry = [&](auto &, auto &, ritenta::Duration wait) { waits.push_back(wait); };
  options.on_give_up = [&](const ritenta_report &report) { reasons.push_back(report.reason); };
  const auto start = std::chrono::steady_clock::now();
  CHECK(calls(std::runtime_error("down"), options) == 4);
  CHECK(std::chrono::steady_clock::now() - start >= 7ms);
  CHECK((waits == std::vector<ritenta::Duration>{1ms, 2ms, 4ms}) &&
        reasons == std::vector<uint32_t>{RITENTA_REASON_ATTEMPTS});
}

static void what_is_thrown_decides_whether_to_retry() {
  ritenta::Options payment, custom;
  payment.idempotent = false;
  custom.on = [](auto &) { return Failure(RITENTA_KIND_REFUSED, -1s, "deadlock"); };
  const Policy classes = Policy::Builder()
                             .set(RITENTA_OPTION_INITIAL_DELAY, 0ms)
                             .in_class("deadlock")
                             .set(RITENTA_OPTION_MAX_ATTEMPTS, 3)
                             .build();
  CHECK(calls(std::out_of_range("a bug")) == 1 && calls(42) == 1);
  CHECK(calls(Failure(RITENTA_KIND_QUOTA)) == 1 && calls(Failure(RITENTA_KIND_THROTTLED, 1h)) == 1);
  CHECK(calls(std::system_error(ECONNREFUSED, std::generic_category()), payment) == 4);
  CHECK(calls(std::system_error(ECONNRESET, std::generic_category()), payment) == 1);
  CHECK(calls(std::system_error(ENOENT, std::generic_category())) == 1 && calls(std::bad_alloc()) == 1);
  CHECK(calls(std::out_of_range("chosen"), custom, classes) == 3);
}

static void cancelling_ends_a_wait_of_an_hour_and_gives_the_token_back() {
  ritenta::Cancellation cancellation;
  ritenta::Budget budget;
  ritenta::Options options;
  std::thread canceller;
  options.cancellation = &cancellation;
  options.budget = &budget;
  options.on_retry = [&](auto &, auto &, auto) {
    canceller = std::thread([&] { std::this_thread::sleep_for(20ms), cancellation.cancel(); });
  };
  for (const uint64_t attempts : {1u, 0u}) {
    const auto error = thrown<ritenta::RetryError>([&] {
      ritenta::retry(
          slow, [] { throw Failure(RITENTA_KIND_REFUSED); }, options);
    });
    CHECK(error && error->report.reason == RITENTA_REASON_CANCELLED && error->report.attempts == attempts);
  }
  canceller.join();
  CHECK(budget.read().tokens == 10);
}

static void a_result_is_kept_if_cancelled_meanwhile() {
  ritenta::Cancellation cancellation;
  ritenta::Options options;
  options.cancellation = &cancellation;
  CHECK(ritenta::retry(
            quick, [&] { return cancellation.cancel(), 7; }, options) == 7);
}

static void a_hook_that_throws_leaks_no_token() {
  ritenta::Budget budget;
  ritenta::Options options;
  options.budget = &budget;
  options.on_retry = [](auto &, auto &, auto) { throw 1; };
  CHECK(thrown<int>([&] {
    ritenta::retry(
        slow, [] { throw Failure(RITENTA_KIND_REFUSED); }, options);
  }));
  CHECK(budget.read().tokens == 10);
}

static void an_open_breaker_says_when_to_come_back() {
  ritenta::Breaker breaker;
  ritenta::Options options;
  options.breaker = &breaker;
  breaker.set(RITENTA_SETTING_THRESHOLD, 2);
  breaker.set(RITENTA_SETTING_COOLDOWN, 1h);
  CHECK(calls(std::runtime_error("down"), options) == 2);
  const auto error = thrown<ritenta::RetryError>([&] {
    ritenta::retry(
        quick, [] {}, options);
  });
  CHECK(error && error->report.reason == RITENTA_REASON_BREAKER && error->report.retry_after > 3000 * SECOND);
}

static void sixteen_threads_lose_no_update() {
  const Policy twice = Policy::from_json(R"({"delays": ["0s"]})");
  ritenta::Budget budget;
  ritenta::Breaker breaker;
  ritenta::Pacer pacer;
  budget.set(RITENTA_SETTING_RESERVE, 10000);
  budget.set(RITENTA_SETTING_REFILL, 100000h);
  breaker.set(RITENTA_SETTING_THRESHOLD, 1000000);
  ritenta::Options options;
  options.budget = &budget, options.breaker = &breaker, options.pacer = &pacer;
  std::vector<std::thread> threads(16);
  for (auto &thread : threads) {
    thread = std::thread([&] {
      for (int call = 0; call < 100; call++) calls(Failure(RITENTA_KIND_REFUSED), options, twice);
    });
  }
  for (auto &thread : threads) thread.join();
  CHECK(budget.read().tokens == 10000 - 1600 && breaker.read().failures == 3200 && pacer.read().waiting == 0);
}

static void an_attempt_is_given_its_timeout() {
  const Policy policy = Policy::Builder().set(RITENTA_OPTION_ATTEMPT_TIMEOUT, "1.5s").build();
  CHECK(ritenta::retry(policy, [](auto attempt) { return attempt.timeout; }) == 1500ms);
  CHECK(!ritenta::retry(Policy(), [](auto attempt) { return attempt.timeout; }));
}

static void an_attempt_unpacks_into_two_names() {
  CHECK(ritenta::retry(Policy(), [](const ritenta::Attempt &attempt) {
    const auto &[number, timeout] = attempt;
    auto [copied_number, copied_timeout] = attempt;
    return number == 1 && copied_number == 1 && !timeout && !copied_timeout;
  }));
}

static void a_bad_option_throws_its_name() {
  const auto error = thrown<ritenta::PolicyError>([] { Policy::Builder().set(RITENTA_OPTION_DEADLINE, -1s); });
  CHECK(error && strstr(error->what(), "deadline"));
  CHECK(thrown<ritenta::PolicyError>([] { Policy::from_json("{\"retries\": 3}"); }));
  CHECK(thrown<std::invalid_argument>([] { Failure{RITENTA_OUTCOME_SUCCESS}; }));
  CHECK(Policy::Builder().set(RITENTA_OPTION_MAX_ATTEMPTS, 3).covering(150s).to_json() ==
        R"({"maxAttempts":3,"initialDelay":"100s"})");
}

int main() {
  TEST(a_result_comes_back_whatever_its_type());
  TEST(four_attempts_have_three_waits_and_one_give_up());
  TEST(what_is_thrown_decides_whether_to_retry());
  TEST(cancelling_ends_a_wait_of_an_hour_and_gives_the_token_back());
  TEST(a_result_is_kept_if_cancelled_meanwhile());
  TEST(a_hook_that_throws_leaks_no_token());
  TEST(an_open_breaker_says_when_to_come_back());
  TEST(sixteen_threads_lose_no_update());
  TEST(an_attempt_is_given_its_timeout());
  TEST(an_attempt_unpacks_into_two_names());
  TEST(a_bad_option_throws_its_name());
  return finish();
}
