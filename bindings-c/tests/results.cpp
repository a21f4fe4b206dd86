// ritenta::retry_result. This file is compiled with neither exceptions nor RTTI, and after the macros of windows.h.
#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <variant>

#ifdef _WIN32
#include <windows.h>
#undef TEXT
#endif
// GCC's standard library cannot be read after these two macros, and keeps windows.h from defining them.
#define min(left, right) ((left) < (right) ? (left) : (right))
#define max(left, right) ((left) > (right) ? (left) : (right))

#include <ritenta.hpp>

#include "check.h"

using ritenta::Failure;

static const auto quick = ritenta::Policy::from_json(R"({"maxAttempts": 4, "initialDelay": "0s"})");

// What C++23 calls std::expected.
template <class Value, class Error>
struct Expected {
  std::variant<Value, Error> held;
  bool has_value() const { return held.index() == 0; }
  const Error &error() const { return std::get<1>(held); }
};

// The attempts of a payment that always returns this error.
template <class Error, class... Describe>
static uint64_t attempts(Error error, Describe... describe) {
  ritenta::Options payment;
  payment.idempotent = false;
  const auto ending = ritenta::retry_result(
      quick, [&] { return Expected<int, Error>{error}; }, payment, describe...);
  CHECK(!ending && !ending.last->has_value());
  return ending.report.attempts;
}

static void an_error_code_is_retried_until_it_is_clear() {
  std::vector<std::string> heard;
  ritenta::Options options;
  options.on_retry = [&](const std::exception &error, auto &, auto) { heard.push_back(error.what()); };
  const std::error_code refused = std::make_error_code(std::errc::connection_refused);
  const auto connect = [&](const ritenta::Attempt &attempt) {
    return attempt.number < 3 ? refused : std::error_code();
  };
  const auto ending = ritenta::retry_result(quick, connect, options);
  CHECK(ending && !*ending.last && ending.report.attempts == 3);
  CHECK(heard == std::vector(2, refused.message()));
}

static void a_value_that_cannot_be_copied_comes_back() {
  using Result = Expected<std::unique_ptr<int>, std::errc>;
  const auto ending = ritenta::retry_result(quick, [](const ritenta::Attempt &attempt) {
    return attempt.number == 1 ? Result{std::errc::timed_out} : Result{std::make_unique<int>(7)};
  });
  CHECK(ending && *std::get<0>(ending.last->held) == 7);
}

static void the_returned_error_decides_whether_to_retry() {
  CHECK(attempts(std::errc::connection_refused) == 4 && attempts(std::errc::connection_reset) == 1);
  CHECK(attempts(Failure(RITENTA_KIND_THROTTLED)) == 4 && attempts(Failure(RITENTA_KIND_QUOTA)) == 1);
  const auto describe = [](const std::string &status) {
    return Failure(status == "busy" ? RITENTA_KIND_REFUSED : RITENTA_KIND_PERMANENT);
  };
  CHECK(attempts(std::string("busy"), describe) == 4 && attempts(std::string("wrong"), describe) == 1);
}

static void a_run_that_makes_no_attempt_has_only_its_report() {
  ritenta::Cancellation cancellation;
  ritenta::Options options;
  options.cancellation = &cancellation;
  cancellation.cancel();
  const auto ending = ritenta::retry_result(
      quick, [] { return std::error_code(); }, options);
  CHECK(!ending && !ending.last && ending.report.reason == RITENTA_REASON_CANCELLED);
}

int main() {
  TEST(an_error_code_is_retried_until_it_is_clear());
  TEST(a_value_that_cannot_be_copied_comes_back());
  TEST(the_returned_error_decides_whether_to_retry());
  TEST(a_run_that_makes_no_attempt_has_only_its_report());
  return finish();
}
