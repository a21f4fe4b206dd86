// The retry loop. Include ritenta.hpp instead.
#ifndef RITENTA_RETRY_HPP
#define RITENTA_RETRY_HPP

#include <array>
#include <condition_variable>
#include <exception>
#include <functional>
#include <type_traits>

#include "failure.hpp"
#include "policy.hpp"
#include "shared.hpp"

namespace ritenta {

// Ends the runs that were given it, from any thread. A wait ends at once. An attempt is not interrupted.
class Cancellation {
 public:
  void cancel() {
    std::lock_guard lock(mutex_);
    cancelled_ = true;
    changed_.notify_all();
  }

  bool cancelled() const {
    std::lock_guard lock(mutex_);
    return cancelled_;
  }

  // Sleeps, and says whether it did so in full.
  bool sleep(Duration delay) const {
    std::unique_lock lock(mutex_);
    return !changed_.wait_for(lock, delay, [this] { return cancelled_; });
  }

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  bool cancelled_ = false;
};

// What a callable may take as its parameter.
struct Attempt {
  // 1 for the first call.
  uint32_t number;
  // How long the call may take. Nothing enforces it: pass it on to what you call.
  std::optional<Duration> timeout;
};

// The run was cancelled, or stopped before its first attempt, so there is no exception to rethrow.
class RetryError : public std::runtime_error {
 public:
  explicit RetryError(const ritenta_report &report)
      : std::runtime_error(std::string("the run stopped: ") + ritenta_reason_name(report.reason)), report(report) {}

  ritenta_report report;
};

// Set these by name: later versions may add more. An exception from a hook ends the run.
struct Options {
  // With false, a call that may have taken effect is not repeated.
  bool idempotent = true;
  std::optional<uint64_t> seed;
  const Cancellation *cancellation = nullptr;
  Budget *budget = nullptr;
  Breaker *breaker = nullptr;
  Pacer *pacer = nullptr;
  // What an exception means. By default, classify_error.
  std::function<Failure(const std::exception &)> on;
  // Called before each wait that leads to a retry.
  std::function<void(const std::exception &, const ritenta_report &, Duration wait)> on_retry;
  // Called when the run stops, whatever the reason.
  std::function<void(const ritenta_report &)> on_give_up;
};

namespace detail {

class Driver {
 public:
  Driver(const Policy &policy, const Options &options) : policy_(policy.native()), options_(options) {
    check(ritenta_run_init(&run_, options.seed.value_or(0)));
    check(ritenta_run_set_idempotent(&run_, options.idempotent));
  }

  Driver(const Driver &) = delete;
  Driver &operator=(const Driver &) = delete;

  // A run that an exception cuts short gives back what it holds.
  ~Driver() {
    if (!finished_) record(plain(RITENTA_OUTCOME_CANCELLED));
  }

  // Waits for the next attempt, or throws because there is none.
  Attempt next() {
    for (;;) {
      if (options_.cancellation && options_.cancellation->cancelled()) {
        check(record(plain(RITENTA_OUTCOME_CANCELLED)));
      } else {
        ritenta_shared shared;
        const auto locks = lock(shared);
        check(ritenta_run_next_with(&run_, policy_, &shared, ritenta_now(), &step_));
      }
      if (step_.action == RITENTA_ACTION_ATTEMPT) return {step_.number, duration(step_.timeout)};
      if (step_.action != RITENTA_ACTION_WAIT) give_up();
      sleep();
    }
  }

  void succeed() {
    check(record(plain(RITENTA_OUTCOME_SUCCESS)));
    finished_ = true;
  }

  // Call this while `error` is being handled.
  void fail(const std::exception &error) {
    if (!options_.seed && !last_) {
      uint64_t seed;
      check(ritenta_random_seed(&seed));
      check(ritenta_run_set_seed(&run_, seed));
    }
    last_ = std::current_exception();
    const auto *stopped = dynamic_cast<const RetryError *>(&error);
    if (stopped && stopped->report.reason == RITENTA_REASON_CANCELLED) throw;
    const Failure failure = options_.on ? options_.on(error) : classify_error(error);
    const uint64_t asked = failure.retry_after ? micros(std::max(*failure.retry_after, Duration(0))) : RITENTA_NONE;
    check(record({failure.kind, asked, failure.class_name.data(), failure.class_name.size()}));
    const bool cancelled = options_.cancellation && options_.cancellation->cancelled();
    if (step_.action == RITENTA_ACTION_WAIT && options_.on_retry && !cancelled) {
      options_.on_retry(error, report(), *duration(step_.delay));
    }
  }

 private:
  static ritenta_outcome plain(uint32_t kind) { return {kind, RITENTA_NONE, nullptr, 0}; }

  ritenta_status record(const ritenta_outcome &outcome) {
    ritenta_shared shared;
    const auto locks = lock(shared);
    return ritenta_run_record_with(&run_, policy_, &shared, &outcome, ritenta_now(), &step_);
  }

  // Every run takes the locks in this order.
  std::array<std::unique_lock<std::mutex>, 3> lock(ritenta_shared &shared) const {
    const auto lend = [](auto *object, auto *&native) {
      native = object ? &object->native_ : nullptr;
      return object ? std::unique_lock(object->mutex_) : std::unique_lock<std::mutex>();
    };
    return {lend(options_.budget, shared.budget), lend(options_.breaker, shared.breaker),
            lend(options_.pacer, shared.pacer)};
  }

  void sleep() {
    if (!options_.cancellation) {
      ritenta_sleep(step_.delay);
    } else if (!options_.cancellation->sleep(*duration(step_.delay))) {
      return;
    }
    check(ritenta_run_slept(&run_, ritenta_now()));
  }

  ritenta_report report() const {
    ritenta_report report;
    check(ritenta_run_report(&run_, &report));
    return report;
  }

  [[noreturn]] void give_up() {
    if (options_.on_give_up) options_.on_give_up(report());
    if (last_ && step_.reason != RITENTA_REASON_CANCELLED) std::rethrow_exception(last_);
    throw RetryError(report());
  }

  const ritenta_policy *policy_;
  const Options &options_;
  ritenta_run run_;
  ritenta_step step_;
  std::exception_ptr last_;
  bool finished_ = false;
};

template <class Callable>
decltype(auto) call(Callable &callable, [[maybe_unused]] const Attempt &attempt) {
  if constexpr (std::is_invocable_v<Callable &, const Attempt &>) {
    return std::invoke(callable, attempt);
  } else {
    return std::invoke(callable);
  }
}

}  // namespace detail

// Calls `callable`, with an Attempt if it takes one, until it returns. When the run stops, its last exception is
// rethrown. What is thrown and is no std::exception passes through at once.
template <class Callable>
decltype(auto) retry(const Policy &policy, Callable &&callable, const Options &options = {}) {
  detail::Driver driver(policy, options);
  for (;;) {
    const Attempt attempt = driver.next();
    using Result = decltype(detail::call(callable, attempt));
    bool returned = false;
    try {
      if constexpr (std::is_void_v<Result>) {
        detail::call(callable, attempt);
        returned = true;
        return driver.succeed();
      } else {
        Result result = detail::call(callable, attempt);
        returned = true;
        driver.succeed();
        return static_cast<Result>(std::forward<Result>(result));
      }
    } catch (const std::exception &error) {
      // Moving the result can throw too, and the effect must not be repeated for that.
      if (returned) throw;
      driver.fail(error);
    }
  }
}

}  // namespace ritenta

#endif
