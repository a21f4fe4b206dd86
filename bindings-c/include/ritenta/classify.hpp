// What an exception says about calling again. Include ritenta.hpp instead.
#ifndef RITENTA_CLASSIFY_HPP
#define RITENTA_CLASSIFY_HPP

#include <exception>
#include <functional>
#include <new>
#include <string_view>
#include <system_error>
#include <typeinfo>
#include <variant>

#include "failure.hpp"

// Boost's system_error is no std::system_error. From version 1.69, using it needs no library.
#if defined(RITENTA_HAS_EXCEPTIONS) && __has_include(<boost/system/system_error.hpp>)
#include <boost/version.hpp>
#if BOOST_VERSION >= 106900
#define RITENTA_HAS_BOOST
#include <boost/system/system_error.hpp>
#endif
#endif

namespace ritenta {
namespace detail {

// The fault is in this program or on this machine, and another attempt would meet it again.
inline Failure local_fault() {
  Failure failure(RITENTA_KIND_PERMANENT);
  failure.local = true;
  return failure;
}

// Each overload gives what an error shows, or nothing if it is not known here.
inline std::optional<Failure> examine(const Failure &failure) { return failure; }
inline std::optional<Failure> examine(const std::logic_error &) { return local_fault(); }

inline std::optional<Failure> examine(const std::error_code &code) {
  using std::errc;
  for (const errc fault :
       {errc::no_such_file_or_directory, errc::not_a_directory, errc::is_a_directory, errc::file_exists,
        errc::filename_too_long, errc::permission_denied, errc::operation_not_permitted, errc::read_only_file_system,
        errc::invalid_argument, errc::bad_file_descriptor, errc::not_enough_memory}) {
    if (code == fault) return local_fault();
  }
  // Boost and Asio each have a category of their own for the system's numbers.
  const std::string_view category = code.category().name();
  const std::error_condition condition = code.default_error_condition();
  const bool is_system = category == "system" || category == "asio.system";
  if (!is_system && condition.category() != std::generic_category()) return std::nullopt;
  const auto number = static_cast<uint32_t>(is_system ? code.value() : condition.value());
  ritenta_outcome outcome;
  if (ritenta_classify_number(RITENTA_DOMAIN_SYSTEM, number, &outcome)) return std::nullopt;
  return Failure(outcome);
}

inline std::optional<Failure> examine(const std::system_error &error) { return examine(error.code()); }

// An inner run that made no attempt has had no effect.
inline std::optional<Failure> examine(const RetryError &error) {
  if (error.report.attempts > 0) return std::nullopt;
  return Failure(RITENTA_KIND_REFUSED, duration(error.report.retry_after));
}

#if defined(__cpp_rtti) || defined(__GXX_RTTI) || defined(_CPPRTTI)

template <class... Types>
bool is_one_of(const std::exception &error) {
  return (dynamic_cast<const Types *>(&error) || ...);
}

inline std::optional<Failure> examine(const std::exception &error) {
  if (const auto *failure = dynamic_cast<const Failure *>(&error)) return examine(*failure);
  if (const auto *stopped = dynamic_cast<const RetryError *>(&error)) return examine(*stopped);
  if (const auto *system = dynamic_cast<const std::system_error *>(&error)) return examine(*system);
#ifdef RITENTA_HAS_BOOST
  if (const auto *system = dynamic_cast<const boost::system::system_error *>(&error)) {
    return examine(std::error_code(system->code()));
  }
#endif
  if (is_one_of<std::logic_error, std::bad_alloc, std::bad_cast, std::bad_function_call, std::bad_optional_access,
                std::bad_variant_access>(error)) {
    return local_fault();
  }
#ifdef RITENTA_HAS_EXCEPTIONS
  const auto *wrapper = dynamic_cast<const std::nested_exception *>(&error);
  try {
    if (wrapper && wrapper->nested_ptr()) wrapper->rethrow_nested();
  } catch (const std::exception &cause) {
    return examine(cause);
  } catch (...) {
    // A cause that is no std::exception shows nothing.
  }
#endif
  return std::nullopt;
}

#elif defined(RITENTA_HAS_EXCEPTIONS)
#error "ritenta.hpp tells exceptions apart by their types, so it needs RTTI unless exceptions are off too"
#else
inline std::optional<Failure> examine(const std::exception &) { return std::nullopt; }
#endif

}  // namespace detail

// The default for Options::on. A Failure stands as it is, and a system error is looked up by its errno. A programming
// error, a lack of memory and a file that cannot be used are permanent. Anything else may have taken effect.
inline Failure classify_error(const std::exception &error) {
  return detail::examine(error).value_or(Failure(RITENTA_KIND_UNKNOWN));
}

}  // namespace ritenta

#endif
