// A call whose waits and attempts block the thread. Include ritenta.hpp instead.
#ifndef RITENTA_BLOCKING_HPP
#define RITENTA_BLOCKING_HPP

#include <condition_variable>
#include <type_traits>

#include "call.hpp"

namespace ritenta::detail {

class BlockingCall {
 public:
  BlockingCall(const Policy &policy, const Options &options)
      : clock_(options.clock), call_(policy, options, [this] { wake(); }) {}

  Call *operator->() { return &call_; }

  // Waits for the next attempt. There is none if the run has stopped.
  std::optional<Attempt> next_attempt() {
    while (std::optional<Step> step = call_.next()) {
      if (step->attempt) return std::move(step->attempt);
      sleep(step->wait);
    }
    return std::nullopt;
  }

 private:
  void sleep(Duration delay) {
    if (clock_) return clock_->sleep(delay);
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, delay, [this] { return std::exchange(is_woken_, false); });
  }

  void wake() {
    std::lock_guard lock(mutex_);
    is_woken_ = true;
    changed_.notify_one();
  }

  Clock *const clock_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool is_woken_ = false;
  Call call_;
};

// While this lives, the calls that the thread makes are inside an attempt, those of ritenta_curl_perform too.
class InAttempt {
 public:
  explicit InAttempt(const Scope &scope)
      : scope_(scope),
        outer_scope_(std::exchange(current_scope, &scope)),
        outer_effects_(std::exchange(*ritenta_thread_effects(), {})) {}

  InAttempt(const InAttempt &) = delete;
  InAttempt &operator=(const InAttempt &) = delete;

  ~InAttempt() {
    current_scope = outer_scope_;
    const ritenta_effects effects = std::exchange(*ritenta_thread_effects(), outer_effects_);
    if (!effects.has_effect) return;
    std::lock_guard lock(scope_.layer->mutex);
    count_effects(scope_, {}, effects);
  }

 private:
  const Scope &scope_;
  const Scope *const outer_scope_;
  const ritenta_effects outer_effects_;
};

template <class Callable>
decltype(auto) make_attempt(Callable &callable, const Attempt &attempt) {
  const InAttempt inside(attempt.scope);
  if constexpr (std::is_invocable_v<Callable &, const Attempt &>) {
    return std::invoke(callable, attempt);
  } else {
    return std::invoke(callable);
  }
}

template <class Callable>
using ResultOf = decltype(make_attempt(std::declval<Callable &>(), std::declval<const Attempt &>()));

template <class, template <class> class Member, class = void>
inline constexpr bool has = false;
template <class Type, template <class> class Member>
inline constexpr bool has<Type, Member, std::void_t<Member<Type>>> = true;

template <class Type>
using AwaitReady = decltype(std::declval<Type &>().await_ready());
template <class Type>
using PromiseType = typename Type::promise_type;
template <class Type>
using WaitAndGet = decltype(std::declval<Type &>().wait(), std::declval<Type>().get());
template <class Type>
using SenderConcept = typename Type::sender_concept;

// Whether it stands for work that has yet to end, as an awaitable, a coroutine's task, a future or a sender does.
template <class Type>
inline constexpr bool is_pending =
    has<Type, AwaitReady> || has<Type, PromiseType> || has<Type, WaitAndGet> || has<Type, SenderConcept>;

}  // namespace ritenta::detail

#endif
