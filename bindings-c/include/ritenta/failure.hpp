// What an exception says about calling again. Include ritenta.hpp instead.
#ifndef RITENTA_FAILURE_HPP
#define RITENTA_FAILURE_HPP

#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "crossing.hpp"

namespace ritenta {

// A failed attempt. Throw one from the callable, or return one from Options::on.
class Failure : public std::runtime_error {
 public:
  // `kind` is one of RITENTA_KIND_*. A server's wait that is already over counts as zero.
  explicit Failure(uint32_t kind, std::optional<Duration> retry_after = std::nullopt, std::string class_name = "")
      : std::runtime_error(ritenta_kind_name(kind)),
        kind(kind),
        retry_after(retry_after),
        class_name(std::move(class_name)) {
    if (!*what()) detail::refuse<std::invalid_argument>("a failure's kind must be one of RITENTA_KIND_*");
  }

  // From a failure that the C functions found, such as ritenta_curl_outcome.
  explicit Failure(const ritenta_outcome &outcome)
      : Failure(outcome.kind, detail::duration(outcome.retry_after),
                std::string(outcome.class_name, outcome.class_name + outcome.class_length)) {}

  // From a failed event, such as that of ritenta_curl_event.
  explicit Failure(const ritenta_event &event) : Failure(event.failure) {
    doubt = event.doubt;
    rejected = event.rejected;
  }

  // For polling: the call worked, and its result is not yet the wanted one. Shared objects hear a success.
  static Failure not_yet() {
    Failure failure(RITENTA_KIND_REFUSED);
    failure.is_not_yet = true;
    return failure;
  }

  uint32_t kind;
  std::optional<Duration> retry_after;
  std::string class_name;
  // An earlier request of the attempt may have been accepted, as when a redirect was followed.
  bool doubt = false;
  // The key, the account or the model is at fault, so another target may serve the call.
  bool rejected = false;
  // The fault is in your own program, and so says nothing about the service.
  bool local = false;
  bool is_not_yet = false;
};

namespace detail {

// The numbers differ between systems, so the core is given the name.
inline std::string_view errno_name(const std::error_code &code) {
#define RITENTA_NAMED(name) \
  { name, #name }
  static constexpr std::pair<int, std::string_view> names[] = {
      RITENTA_NAMED(ECONNREFUSED), RITENTA_NAMED(EADDRNOTAVAIL), RITENTA_NAMED(EADDRINUSE), RITENTA_NAMED(EMFILE),
      RITENTA_NAMED(ENFILE),       RITENTA_NAMED(EPROTO),        RITENTA_NAMED(ECONNRESET), RITENTA_NAMED(ECONNABORTED),
      RITENTA_NAMED(EPIPE),        RITENTA_NAMED(ETIMEDOUT),     RITENTA_NAMED(ENETDOWN),   RITENTA_NAMED(ENETRESET),
      RITENTA_NAMED(ENETUNREACH),  RITENTA_NAMED(EHOSTUNREACH)};
#undef RITENTA_NAMED
  for (const auto &[number, name] : names) {
    if (code == std::error_condition(number, std::generic_category())) return name;
  }
  return "";
}

// Each overload gives what an error shows, or nothing if it is not known here.
inline std::optional<Failure> examine(const Failure &failure) { return failure; }

inline std::optional<Failure> examine(const std::system_error &error) {
  const std::string_view name = errno_name(error.code());
  ritenta_outcome outcome;
  if (ritenta_classify_code(RITENTA_DOMAIN_SYSTEM, name.data(), name.size(), &outcome)) return std::nullopt;
  return Failure(outcome);
}

inline std::optional<Failure> examine(const std::logic_error &) {
  Failure bug(RITENTA_KIND_PERMANENT);
  bug.local = true;
  return bug;
}

inline std::optional<Failure> examine([[maybe_unused]] const std::exception &error) {
#if defined(__cpp_rtti) || defined(__GXX_RTTI) || defined(_CPPRTTI)
  if (const auto *failure = dynamic_cast<const Failure *>(&error)) return examine(*failure);
  if (const auto *bug = dynamic_cast<const std::logic_error *>(&error)) return examine(*bug);
  if (const auto *system = dynamic_cast<const std::system_error *>(&error)) return examine(*system);
#elif defined(RITENTA_HAS_EXCEPTIONS)
#error "ritenta.hpp tells exceptions apart by their types, so it needs RTTI unless exceptions are off too"
#endif
  return std::nullopt;
}

}  // namespace detail

// The default for Options::on. A Failure stands as it is, a std::system_error is looked up by its errno, a
// programming error is permanent, and anything else may have taken effect.
inline Failure classify_error(const std::exception &error) {
  return detail::examine(error).value_or(Failure(RITENTA_KIND_UNKNOWN));
}

}  // namespace ritenta

#endif
