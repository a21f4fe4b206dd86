// Retrying a callable that throws. Include ritenta.hpp instead.
#ifndef RITENTA_RETRY_HPP
#define RITENTA_RETRY_HPP

#include <exception>
#include <type_traits>

#include "driver.hpp"

#ifdef RITENTA_HAS_EXCEPTIONS

namespace ritenta {

// The run was cancelled, or stopped before its first attempt, so there is no exception to rethrow.
class RetryError : public std::runtime_error {
 public:
  explicit RetryError(const ritenta_report &report)
      : std::runtime_error(std::string("the run stopped: ") + ritenta_reason_name(report.reason)), report(report) {}

  ritenta_report report;
};

// Calls `callable`, with an Attempt if it takes one, until it returns. When the run stops, its last exception is
// rethrown. What is thrown and is no std::exception passes through at once.
template <class Callable>
decltype(auto) retry(const Policy &policy, Callable &&callable, const Options &options = {}) {
  detail::Driver driver(policy, options);
  std::exception_ptr last;
  while (const std::optional<Attempt> next = driver.next()) {
    const Attempt &attempt = *next;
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
      const auto *inner = dynamic_cast<const RetryError *>(&error);
      if (inner && inner->report.reason == RITENTA_REASON_CANCELLED) throw;
      last = std::current_exception();
      driver.fail(error);
    }
  }
  if (last && driver.report().reason != RITENTA_REASON_CANCELLED) std::rethrow_exception(last);
  throw RetryError(driver.report());
}

}  // namespace ritenta

#endif
#endif
