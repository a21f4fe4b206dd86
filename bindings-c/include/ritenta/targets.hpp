// The targets that a call can fail over to. Include ritenta.hpp instead.
#ifndef RITENTA_TARGETS_HPP
#define RITENTA_TARGETS_HPP

#include <string>
#include <vector>

#include "shared.hpp"

namespace ritenta {

// A model, key or provider that can serve a call. If it has a pacer or a breaker, Options must not have one too.
struct Target {
  Target(std::string name, Pacer *pacer = nullptr, Breaker *breaker = nullptr)
      : name(std::move(name)), pacer(pacer), breaker(breaker) {}
  Target(const char *name) : Target(std::string(name)) {}

  std::string name;
  Pacer *pacer;
  Breaker *breaker;
};

// Targets in order of preference. It remembers which are down, throttled or spent, so keep one for the program.
class Targets {
 public:
  // Takes 1 to 32 targets, each with a name of its own. A bad list throws PolicyError.
  explicit Targets(std::vector<Target> targets) : targets_(std::move(targets)) {
    std::vector<ritenta_target> names;
    for (const Target &each : targets_)
      names.push_back({each.name.data(), each.name.size(), nullptr, nullptr, nullptr});
    detail::configure(ritenta_bench_init, &bench_, names.data(), names.size());
  }

  const Target &operator[](size_t index) const { return targets_[index]; }

  // The state now of the target with this index, for metrics.
  ritenta_target_state read(size_t index) const {
    std::lock_guard lock(mutex_);
    ritenta_target_state state;
    detail::check(ritenta_bench_read(&bench_, index, ritenta_now(), &state));
    return state;
  }

 private:
  friend class detail::Objects;
  const std::vector<Target> targets_;
  mutable std::mutex mutex_;
  ritenta_bench bench_;
};

}  // namespace ritenta

#endif
