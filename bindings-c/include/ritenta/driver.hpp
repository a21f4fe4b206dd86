// Carries out the actions of a ritenta_call, one attempt at a time. Include ritenta.hpp instead.
#ifndef RITENTA_DRIVER_HPP
#define RITENTA_DRIVER_HPP

#include <type_traits>

#include "objects.hpp"

namespace ritenta::detail {

// Ask it for the next attempt, make that, and say that it succeeded or failed.
class Driver {
 public:
  Driver(const Policy &policy, const Options &options)
      : options_(options), objects_(policy, options), sleeper_(options.cancellation), heard_at_(now()) {
    const uint32_t if_idempotent = options.by_key ? RITENTA_IDEMPOTENCE_BY_KEY : RITENTA_IDEMPOTENCE_YES;
    const auto cost = parts_of(options.cost);
    check(ritenta_call_init(&call_, options.seed.value_or(0), heard_at_));
    check(ritenta_call_set_idempotence(&call_, options.idempotent ? if_idempotent : RITENTA_IDEMPOTENCE_NO));
    configure(ritenta_call_set_cost, &call_, cost.data(), cost.size());
    if (is_cancelled()) handle(RITENTA_EVENT_CANCELLED);
  }

  Driver(const Driver &) = delete;
  Driver &operator=(const Driver &) = delete;

  // A run that an exception cuts short gives back what it holds.
  ~Driver() {
    if (is_over()) return;
    handle(RITENTA_EVENT_CANCELLED);
    while (!is_over()) poll();
  }

  // Waits for the next attempt. There is none if the run has stopped.
  std::optional<Attempt> next() {
    while (!is_over()) {
      poll();
      if (action_.action == RITENTA_ACTION_ATTEMPT) return attempt();
      if (action_.action == RITENTA_ACTION_WAIT) sleep();
    }
    if (options_.on_give_up) options_.on_give_up(report());
    return std::nullopt;
  }

  void succeed() {
    handle(RITENTA_EVENT_SUCCEEDED);
    while (!is_over()) poll();
    if (options_.on_success) options_.on_success(report());
  }

  // Takes any type of std::exception.
  template <class Error>
  void fail(const Error &error) {
    find_seed();
    const std::optional<Failure> found = examine(error);
    const std::optional<Failure> chosen = options_.on ? options_.on(error) : found;
    // An `on` that declines an error does not change what the service did, and the shared objects hear that.
    const bool declined = options_.on && chosen->kind == RITENTA_KIND_PERMANENT && !chosen->rejected;
    const std::optional<Failure> &failure = declined ? found : chosen;
    event_.declined = declined;
    describe(failure);
    event_.doubt |= found && found->doubt;
    handle(failure && failure->is_not_yet && !declined ? RITENTA_EVENT_NOT_YET : RITENTA_EVENT_FAILED);

    do poll();
    while (action_.action != RITENTA_ACTION_NOTIFY);
    if (action_.moment != RITENTA_MOMENT_RETRY) return;
    if (options_.on_retry && !is_cancelled()) options_.on_retry(error, report(), *duration(action_.delay));
    // No wait follows on the way to another target, so the call learns here what happened during the hook.
    if (action_.delay == 0) handle(is_cancelled() ? RITENTA_EVENT_CANCELLED : RITENTA_EVENT_SLEPT);
  }

  ritenta_report report() const {
    ritenta_report report;
    check(ritenta_call_report(&call_, &report));
    return report;
  }

 private:
  static std::vector<ritenta_cost> parts_of(const Cost &cost) {
    std::vector<ritenta_cost> parts;
    for (const auto &[name, amount] : cost) parts.push_back({name.data(), name.size(), amount});
    return parts;
  }

  uint64_t now() const { return options_.clock ? micros(options_.clock->now()) : ritenta_now(); }
  bool is_cancelled() const { return options_.cancellation && options_.cancellation->cancelled(); }
  bool is_over() const { return action_.action == RITENTA_ACTION_STOP || action_.action == RITENTA_ACTION_DONE; }

  // A line is joined and woken under the same lock as the decision, so that no wake is lost.
  void poll() {
    std::lock_guard lock(objects_);
    check(ritenta_call_poll(&call_, objects_.context(), &action_));
    if (action_.action == RITENTA_ACTION_WAKE) objects_.wake_first(action_.target);
    if (action_.in_line) objects_.keep_place(action_.target, sleeper_);
  }

  // Hands over the event, with all that has been noted in it since the last.
  void handle(uint32_t type) {
    ritenta_event event = std::exchange(event_, {});
    event.event = type;
    event.attempt = action_.attempt;
    std::lock_guard lock(objects_);
    heard_at_ = now();
    check(ritenta_call_handle(&call_, objects_.context(), &event, heard_at_));
  }

  void describe(const std::optional<Failure> &failure) {
    if (!failure) return;
    const Duration asked = failure->retry_after.value_or(Duration(0));
    const uint64_t wait = asked < Duration(0) ? 0 : micros(asked);
    event_.failure = {failure->kind, failure->retry_after ? wait : RITENTA_NONE, failure->class_name.data(),
                      failure->class_name.size()};
    event_.doubt = failure->doubt;
    event_.rejected = failure->rejected;
    event_.local = failure->local;
  }

  Attempt attempt() {
    Attempt attempt{action_.attempt, duration(action_.timeout)};
    if (options_.targets) attempt.target = (*options_.targets)[action_.target].name;
    attempt.target_index = action_.target;
    attempt.report_limits = [this](const ritenta_event &event) { event_.allowance = event.allowance; };
    attempt.settle = [this](const Cost &cost) {
      const auto parts = parts_of(cost);
      std::lock_guard lock(objects_);
      configure(ritenta_call_settle, &call_, objects_.context(), action_.attempt, parts.data(), parts.size(), now());
    };
    return attempt;
  }

  // The wait counts from the last event, so a slow hook does not add to it.
  void sleep() {
    const uint64_t passed = now() - heard_at_;
    const Duration left = *duration(action_.delay > passed ? action_.delay - passed : 0);
    if (options_.clock) options_.clock->sleep(left);
    const bool woken = !options_.clock && sleeper_.sleep(left);
    handle(is_cancelled() ? RITENTA_EVENT_CANCELLED : woken ? RITENTA_EVENT_WOKEN : RITENTA_EVENT_SLEPT);
  }

  // Only a failure makes it worth a system call.
  void find_seed() {
    if (options_.seed || std::exchange(has_seed_, true)) return;
    uint64_t seed;
    check(ritenta_random_seed(&seed));
    check(ritenta_call_set_seed(&call_, seed));
  }

  const Options &options_;
  Objects objects_;
  Sleeper sleeper_;
  uint64_t heard_at_;
  ritenta_call call_;
  ritenta_action action_{};
  ritenta_event event_{};
  bool has_seed_ = false;
};

template <class Callable>
decltype(auto) call(Callable &callable, [[maybe_unused]] const Attempt &attempt) {
  if constexpr (std::is_invocable_v<Callable &, const Attempt &>) {
    return std::invoke(callable, attempt);
  } else {
    return std::invoke(callable);
  }
}

}  // namespace ritenta::detail

#endif
