// Retrying a callable that returns its errors. It needs no exceptions. Include ritenta.hpp instead.
#ifndef RITENTA_RESULT_HPP
#define RITENTA_RESULT_HPP

#include "blocking.hpp"

namespace ritenta {

// How a run of retry_result ended.
template <class Result>
struct Ending {
  // What the last attempt returned. There is none if the run stopped before its first, as under an open breaker.
  std::optional<Result> last;
  ritenta_report report;

  // Whether the run succeeded.
  explicit operator bool() const { return report.reason == 0; }
};

namespace detail {

// Gives a returned error as the exception that hooks are shown. It is never thrown.
struct AsException {
  std::system_error operator()(const std::error_code &code) const { return code; }
  std::system_error operator()(std::errc code) const { return std::make_error_code(code); }

  template <class Error, class = std::enable_if_t<std::is_base_of_v<std::exception, Error>>>
  const Error &operator()(const Error &error) const {
    return error;
  }
};

template <class Result, class = void>
inline constexpr bool is_expected = false;
template <class Result>
inline constexpr bool is_expected<Result, std::void_t<decltype(std::declval<Result &>().error())>> = true;

}  // namespace detail

// Calls `callable` until it returns no error. It returns a std::error_code, or anything with has_value() and
// error(), such as std::expected. That error may be a std::error_code, a std::errc, a Failure or another
// std::exception. For any other type, give `describe`, which turns it into one of those exceptions. An exception
// that `callable` throws is not retried, and passes through.
template <class Callable, class Describe = detail::AsException>
auto retry_result(const Policy &policy, Callable &&callable, const Options &options = {}, Describe describe = {}) {
  using Result = std::decay_t<detail::ResultOf<Callable>>;
  static_assert(detail::is_expected<Result> || std::is_convertible_v<Result, std::error_code>,
                "the callable must return a std::error_code, or a type with has_value() and error()");
  detail::BlockingCall call(policy, options);
  Ending<Result> ending{};
  while (const std::optional<Attempt> attempt = call.next_attempt()) {
    // The last result may hold something that the next attempt needs, such as a connection.
    ending.last.reset();
    const Result &result = ending.last.emplace(detail::make_attempt(callable, *attempt));
    if constexpr (detail::is_expected<Result>) {
      if (result.has_value()) break;
      call->fail(describe(result.error()));
    } else {
      if (!std::error_code(result)) break;
      call->fail(describe(result));
    }
  }
  if (call->report().reason == 0) call->succeed();
  ending.report = call->report();
  return ending;
}

}  // namespace ritenta

#endif
