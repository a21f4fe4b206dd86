// What must not compile, each beside what is meant. C++20's `requires` asks the compiler without stopping it.
#include <utility>
// Boost 1.74 needs that header, and does not include it.
#include <boost/asio/awaitable.hpp>
#include <future>
#include <ritenta.hpp>

#include "check.h"

using namespace std::chrono_literals;
using ritenta::Breaker;
using ritenta::Budget;
using ritenta::Pacer;
using ritenta::detail::is_pending;
using Builder = ritenta::Policy::Builder;

template <class Object, auto Name, class Value>
constexpr bool takes = requires(Object object, Value value) {
  object.set(Name, value);
};

static_assert(takes<Builder, RITENTA_OPTION_MAX_ATTEMPTS, int> && takes<Builder, RITENTA_OPTION_MAX_ATTEMPTS, size_t>);
static_assert(!takes<Builder, RITENTA_OPTION_MAX_ATTEMPTS, std::chrono::seconds>);
static_assert(!takes<Builder, RITENTA_OPTION_MAX_ATTEMPTS, double> &&
              !takes<Builder, RITENTA_OPTION_MAX_ATTEMPTS, bool>);
static_assert(!takes<Builder, RITENTA_OPTION_INITIAL_DELAY, double> && !takes<Builder, RITENTA_OPTION_DEADLINE, int>);
static_assert(!takes<Builder, RITENTA_OPTION_MULTIPLIER, std::chrono::seconds>);
static_assert(!takes<Builder, RITENTA_OPTION_JITTER, double> && !takes<Builder, RITENTA_OPTION_DELAYS, int>);
static_assert(takes<Breaker, RITENTA_SETTING_COOLDOWN, std::chrono::seconds>);
static_assert(!takes<Breaker, RITENTA_SETTING_COOLDOWN, int> && !takes<Breaker, RITENTA_SETTING_RESERVE, int>);
static_assert(takes<Budget, RITENTA_SETTING_RATIO, double> && !takes<Budget, RITENTA_SETTING_RATIO, int>);
static_assert(!takes<Pacer, RITENTA_SETTING_COOLDOWN, std::chrono::seconds>);

// These must mean the same where a truth value is taken, as by Options::idempotent and ritenta_curl_prepare.
static_assert(RITENTA_IDEMPOTENCE_NO == false && RITENTA_IDEMPOTENCE_YES == true);

static_assert(is_pending<std::future<int>> && is_pending<std::shared_future<void>>);
static_assert(is_pending<boost::asio::awaitable<int>>);
static_assert(!is_pending<void> && !is_pending<std::unique_ptr<int>> && !is_pending<std::string>);

static void a_fraction_is_kept() {
  const auto policy = Builder().set(RITENTA_OPTION_MULTIPLIER, 1.5).set(RITENTA_OPTION_INITIAL_DELAY, 0.25s).build();
  CHECK(policy.to_json() == R"({"initialDelay":"250ms","multiplier":1.5})");
}

static void a_system_error_of_boost_is_judged_by_its_errno() {
  const boost::system::system_error refused(ECONNREFUSED, boost::system::system_category());
  CHECK(ritenta::classify_error(refused).kind == RITENTA_KIND_REFUSED);
}

static void an_error_is_judged_by_the_one_that_it_wraps() {
  try {
    try {
      throw ritenta::Failure(RITENTA_KIND_QUOTA);
    } catch (const std::exception &) {
      std::throw_with_nested(std::runtime_error("the summary failed"));
    }
  } catch (const std::exception &error) {
    CHECK(ritenta::classify_error(error).kind == RITENTA_KIND_QUOTA);
  }
}

static void a_cost_that_leaves_out_a_limit_is_named() {
  Pacer pacer;
  pacer.add_limit("tokens", "100/m");
  const ritenta::Options options{.pacer = &pacer, .cost = {{"token", 5}}};
  std::string message;
  try {
    ritenta::retry(
        {}, [] {}, options);
  } catch (const ritenta::RetryError &error) {
    message = error.what();
  }
  CHECK(message.find("cost") != std::string::npos);
}

int main() {
  TEST(a_fraction_is_kept());
  TEST(a_system_error_of_boost_is_judged_by_its_errno());
  TEST(an_error_is_judged_by_the_one_that_it_wraps());
  TEST(a_cost_that_leaves_out_a_limit_is_named());
  return finish();
}
