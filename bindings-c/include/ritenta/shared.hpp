// The budget, the breaker and the pacer, each with its lock. Include ritenta.hpp instead.
#ifndef RITENTA_SHARED_HPP
#define RITENTA_SHARED_HPP

#include <mutex>

#include "crossing.hpp"

namespace ritenta {
namespace detail {

class Driver;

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

 private:
  friend class Driver;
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

// Spaces calls under a rate limit that it learns.
class Pacer : public detail::Shared<ritenta_pacer, ritenta_pacer_state, ritenta_pacer_init, ritenta_pacer_set,
                                    ritenta_pacer_read> {};

}  // namespace ritenta

#endif
