// The budget, the breaker and the pacer, each with its lock. Include ritenta.hpp instead.
//
// `set` changes one of RITENTA_SETTING_*. A setting of another object or a value of the wrong type does not compile,
// and a value that is out of range throws PolicyError.
#ifndef RITENTA_SHARED_HPP
#define RITENTA_SHARED_HPP

#include <mutex>
#include <string_view>

#include "crossing.hpp"
#include "line.hpp"

namespace ritenta {
namespace detail {

class Objects;

template <class Native, class State, auto Init, auto Set, auto Read>
class Shared {
 public:
  Shared() { check(Init(&native_)); }

  // The state now, for metrics.
  State read() const {
    std::lock_guard lock(mutex_);
    State state;
    check(Read(&native_, ritenta_now(), &state));
    return state;
  }

 protected:
  void change(uint32_t setting, uint64_t value) {
    std::lock_guard lock(mutex_);
    configure(Set, &native_, setting, value);
  }

  friend class Objects;
  mutable std::mutex mutex_;
  Native native_;
};

}  // namespace detail

// Holds retries to a share of successes.
class Budget : public detail::Shared<ritenta_budget, ritenta_budget_state, ritenta_budget_init, ritenta_budget_set,
                                     ritenta_budget_read> {
 public:
  // A share from 0.0 to 1.0.
  template <class Fraction, detail::IfFraction<Fraction> = 0>
  void set(ritenta_budget_share setting, Fraction value) {
    change(setting, detail::rounded(static_cast<double>(value) * 1e6));
  }

  template <class Count, detail::IfCount<Count> = 0>
  void set(ritenta_budget_count setting, Count value) {
    change(setting, static_cast<uint64_t>(value));
  }

  template <class Rep, class Period>
  void set(ritenta_budget_duration setting, std::chrono::duration<Rep, Period> value) {
    change(setting, detail::micros(value));
  }
};

// Refuses calls during an outage.
class Breaker : public detail::Shared<ritenta_breaker, ritenta_breaker_state, ritenta_breaker_init, ritenta_breaker_set,
                                      ritenta_breaker_read> {
 public:
  template <class Count, detail::IfCount<Count> = 0>
  void set(ritenta_breaker_count setting, Count value) {
    change(setting, static_cast<uint64_t>(value));
  }

  template <class Rep, class Period>
  void set(ritenta_breaker_duration setting, std::chrono::duration<Rep, Period> value) {
    change(setting, detail::micros(value));
  }
};

// Spaces calls under the limits that it is told, and under a rate that it learns.
class Pacer : public detail::Shared<ritenta_pacer, ritenta_pacer_state, ritenta_pacer_init, ritenta_pacer_set,
                                    ritenta_pacer_read> {
 public:
  Pacer() { detail::check(ritenta_limits_init(&limits_)); }

  template <class Rep, class Period>
  void set(ritenta_pacer_duration setting, std::chrono::duration<Rep, Period> value) {
    change(setting, detail::micros(value));
  }

  // Adds a limit such as "15/m" on "requests", or on a name that costs use. A bad one throws PolicyError.
  void add_limit(std::string_view name, std::string_view limit) {
    std::lock_guard lock(mutex_);
    detail::configure(ritenta_limits_add_text, &limits_, name.data(), name.size(), limit.data(), limit.size());
  }

  // Sets how many attempts may be in flight at once.
  template <class Count, detail::IfCount<Count> = 0>
  void set_concurrency(Count attempts) {
    std::lock_guard lock(mutex_);
    detail::configure(ritenta_limits_set, &limits_, uint32_t{RITENTA_SETTING_CONCURRENCY},
                      static_cast<uint64_t>(attempts));
  }

  // The state now, for metrics.
  ritenta_pacer_state read() const {
    ritenta_pacer_state state = Shared::read();
    std::lock_guard lock(mutex_);
    state.waiting = line_.size();
    return state;
  }

 private:
  friend class detail::Objects;
  ritenta_limits limits_;
  detail::Line line_;
};

}  // namespace ritenta

#endif
