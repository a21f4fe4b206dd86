// Numbers, durations and errors, between C++ and the C ABI. Include ritenta.hpp instead.
#ifndef RITENTA_CROSSING_HPP
#define RITENTA_CROSSING_HPP

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <stdexcept>
#include <type_traits>

#include "../ritenta.h"

#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
#define RITENTA_HAS_EXCEPTIONS
#endif

namespace ritenta {

using Duration = std::chrono::microseconds;

// A policy or a setting was refused. The text names the option and the fix.
class PolicyError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

namespace detail {

// Throws the error. Without exceptions it ends the program, as the standard library does.
template <class Error>
[[noreturn]] void refuse(const char *message) {
#ifdef RITENTA_HAS_EXCEPTIONS
  throw Error(message);
#else
  std::fprintf(stderr, "ritenta: %s\n", message);
  std::abort();
#endif
}

inline void check(ritenta_status status) {
  if (status != RITENTA_OK) refuse<std::invalid_argument>(ritenta_status_text(status));
}

// Calls a function whose last parameter is a ritenta_error.
template <class Function, class... Arguments>
void configure(Function function, Arguments... arguments) {
  ritenta_error error;
  if (function(arguments..., &error) != RITENTA_OK) refuse<PolicyError>(error.message);
}

// These pick the types that a setting takes, so that no value is cut or misread in silence.
template <class Number>
using IfCount = std::enable_if_t<std::is_integral_v<Number> && !std::is_same_v<Number, bool>, int>;
template <class Number>
using IfFraction = std::enable_if_t<std::is_floating_point_v<Number>, int>;

// A number that is negative, too large or not a number becomes a huge one, which every setting refuses by name.
inline uint64_t rounded(double number) {
  return number >= 0 && number < 1e18 ? static_cast<uint64_t>(number + 0.5) : RITENTA_NONE - 1;
}

template <class Rep, class Period>
uint64_t micros(std::chrono::duration<Rep, Period> duration) {
  return rounded(std::chrono::duration<double, std::micro>(duration).count());
}

inline std::optional<Duration> duration(uint64_t micros) {
  return micros == RITENTA_NONE ? std::nullopt : std::optional(Duration(static_cast<Duration::rep>(micros)));
}

}  // namespace detail
}  // namespace ritenta

#endif
