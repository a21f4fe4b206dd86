// The budget, the breaker and the pacer, each with its lock. Include ritenta.hpp instead.
#ifndef RITENTA_SHARED_HPP
#define RITENTA_SHARED_HPP

#include <list>
#include <mutex>
#include <string_view>

#include "cancellation.hpp"
#include "crossing.hpp"

namespace ritenta {
namespace detail {

class Objects;

template <class Native, class State, auto Init, auto Set, auto Read>
class Shared {
 public:
  Shared() { check(Init(&native_)); }

  // Changes one of RITENTA_SETTING_*. A bad value throws PolicyError.
  void set(uint32_t setting, uint64_t value) {
    std::lock_guard lock(mutex_);
    configure(Set, &native_, setting, value);
  }

  void set(uint32_t setting, Duration value) { set(setting, micros(value)); }

  // The state now, for metrics.
  State read() const {
    std::lock_guard lock(mutex_);
    State state;
    check(Read(&native_, ritenta_now(), &state));
    return state;
  }

 protected:
  friend class Objects;
  mutable std::mutex mutex_;
  Native native_;
};

}  // namespace detail

// Holds retries to a share of successes.
class Budget : public detail::Shared<ritenta_budget, ritenta_budget_state, ritenta_budget_init, ritenta_budget_set,
                                     ritenta_budget_read> {};

// Refuses calls during an outage.
class Breaker : public detail::Shared<ritenta_breaker, ritenta_breaker_state, ritenta_breaker_init, ritenta_breaker_set,
                                      ritenta_breaker_read> {};

// Spaces calls under the limits that it is told, and under a rate that it learns.
class Pacer : public detail::Shared<ritenta_pacer, ritenta_pacer_state, ritenta_pacer_init, ritenta_pacer_set,
                                    ritenta_pacer_read> {
 public:
  Pacer() { detail::check(ritenta_limits_init(&limits_)); }

  // Adds a limit such as "15/m" on "requests", or on a name that costs use. A bad one throws PolicyError.
  void add_limit(std::string_view name, std::string_view limit) {
    std::lock_guard lock(mutex_);
    detail::configure(ritenta_limits_add_text, &limits_, name.data(), name.size(), limit.data(), limit.size());
  }

  // Sets how many attempts may be in flight at once.
  void set_concurrency(uint64_t attempts) {
    std::lock_guard lock(mutex_);
    detail::configure(ritenta_limits_set, &limits_, uint32_t{RITENTA_SETTING_CONCURRENCY}, attempts);
  }

 private:
  friend class detail::Objects;
  ritenta_limits limits_;
  // The calls in its line, in the order that they came.
  std::list<detail::Sleeper *> line_;
};

}  // namespace ritenta

#endif
