// Retrying a callable that throws. Include ritenta.hpp instead.
#ifndef RITENTA_RETRY_HPP
#define RITENTA_RETRY_HPP

#include <exception>
#include <type_traits>

#include "blocking.hpp"

#ifdef RITENTA_HAS_EXCEPTIONS

namespace ritenta {

// Calls `callable`, with an Attempt if it takes one, until it returns. When the run stops, its last exception is
// rethrown. What is thrown and is no std::exception passes through at once.
template <class Callable>
decltype(auto) retry(const Policy &policy, Callable &&callable, const Options &options = {}) {
  using Result = detail::ResultOf<Callable>;
  static_assert(!detail::is_pending<std::decay_t<Result>>,
                "retry would never see this work fail: call get() on a future inside the callable, or drive a "
                "ritenta::Call from your coroutine");
  static_assert(!std::is_same_v<std::decay_t<Result>, std::error_code>,
                "retry would take a returned error for a success: use ritenta::retry_result");
  detail::BlockingCall call(policy, options);
  while (const std::optional<Attempt> attempt = call.next_attempt()) {
    bool returned = false;
    try {
      if constexpr (std::is_void_v<Result>) {
        detail::make_attempt(callable, *attempt);
        returned = true;
        return call->succeed();
      } else {
        Result result = detail::make_attempt(callable, *attempt);
        returned = true;
        call->succeed();
        return static_cast<Result>(std::forward<Result>(result));
      }
    } catch (const std::exception &error) {
      // Moving the result can throw too, and the effect must not be repeated for that.
      if (returned) throw;
      call->caught(error);
    }
  }
  call->rethrow();
}

}  // namespace ritenta

#endif
#endif
