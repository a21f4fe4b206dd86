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
    if (!*what()) throw std::invalid_argument("a failure's kind must be one of RITENTA_KIND_*");
  }

  // From a failure that the C functions found, such as ritenta_curl_outcome.
  explicit Failure(const ritenta_outcome &outcome)
      : Failure(outcome.kind, detail::duration(outcome.retry_after),
                std::string(outcome.class_name, outcome.class_name + outcome.class_length)) {}

  uint32_t kind;
  std::optional<Duration> retry_after;
  std::string class_name;
};

namespace detail {

// The numbers differ between systems, so the core is given the name.
inline std::string_view errno_name(const std::error_code &code) {
#define RITENTA_NAMED(name) \
  { name, #name }
  static constexpr std::pair<int, std::string_view> names[] = {
      RITENTA_NAMED(ECONNREFUSED), RITENTA_NAMED(EADDRNOTAVAIL), RITENTA_NAMED(EADDRINUSE),
      RITENTA_NAMED(EMFILE),       RITENTA_NAMED(ENFILE),        RITENTA_NAMED(EPROTO)};
#undef RITENTA_NAMED
  for (const auto &[number, name] : names) {
    if (code == std::error_condition(number, std::generic_category())) return name;
  }
  return "";
}

}  // namespace detail

// The default for Options::on. A Failure stands as it is, a std::system_error is looked up by its errno, a
// programming error is permanent, and anything else may have taken effect.
inline Failure classify_error(const std::exception &error) {
  if (const auto *failure = dynamic_cast<const Failure *>(&error)) return *failure;
  if (dynamic_cast<const std::logic_error *>(&error)) return Failure(RITENTA_KIND_PERMANENT);
  const auto *system = dynamic_cast<const std::system_error *>(&error);
  const std::string_view name = system ? detail::errno_name(system->code()) : "";
  ritenta_outcome outcome;
  ritenta_classify_code(RITENTA_DOMAIN_SYSTEM, name.data(), name.size(), &outcome);
  return Failure(outcome);
}

}  // namespace ritenta

#endif
