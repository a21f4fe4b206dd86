// What a caller gives a run, and what each attempt is given. Include ritenta.hpp instead.
#ifndef RITENTA_OPTIONS_HPP
#define RITENTA_OPTIONS_HPP

#include <functional>
#include <map>
#include <tuple>

#include "cancellation.hpp"
#include "classify.hpp"
#include "layer.hpp"
#include "targets.hpp"

namespace ritenta {

// Up to four named amounts, such as {{"tokens", 1200}}. An attempt costs one of "requests" unless this says otherwise.
using Cost = std::map<std::string, uint64_t>;

// What a callable may take as its parameter. Use its functions only while the attempt lasts.
struct Attempt {
  // 1 for the first call.
  uint32_t number;
  // How long the call may take. Nothing enforces it: pass it on to what you call.
  std::optional<Duration> timeout;
  // The name of its target and its index in the list, if the run has targets.
  std::string_view target{};
  size_t target_index = 0;
  // Says what the attempt really cost, so that the pacer corrects its count.
  std::function<void(const Cost &)> settle{};
  // Shows the pacer the limits that a reply reports, from an event such as that of ritenta_curl_event.
  std::function<void(const ritenta_event &)> report_limits{};
  detail::Scope scope{};

  // `auto [number, timeout] = attempt` names the first two members, however many follow.
  template <size_t Index>
  auto &get() {
    return std::get<Index>(std::tie(number, timeout));
  }
  template <size_t Index>
  auto &get() const {
    return std::get<Index>(std::tie(number, timeout));
  }
};

// Stands in for the monotonic clock and for sleeping, so that a test waits for nothing.
class Clock {
 public:
  virtual ~Clock() = default;
  // The time since any fixed moment.
  virtual Duration now() = 0;
  virtual void sleep(Duration delay) = 0;
};

// Set these by name: later versions may add more. An exception from a hook ends the run.
struct Options {
  // Unset, the call is repeated unless a call inside it is in doubt. With false, it is not repeated once it may
  // have taken effect. With true, it is repeated whatever the calls inside it have done.
  std::optional<bool> idempotent{};
  std::optional<uint64_t> seed{};
  const Cancellation *cancellation = nullptr;
  Budget *budget = nullptr;
  Breaker *breaker = nullptr;
  Pacer *pacer = nullptr;
  // What an exception means. By default, classify_error.
  std::function<Failure(const std::exception &)> on{};
  // Called before each wait that leads to a retry. The time that it takes is part of the wait.
  std::function<void(const std::exception &, const ritenta_report &, Duration wait)> on_retry{};
  // Called when the run stops, whatever the reason.
  std::function<void(const ritenta_report &)> on_give_up{};
  // Called when an attempt succeeds.
  std::function<void(const ritenta_report &)> on_success{};
  // What each attempt costs under the pacer's limits.
  Cost cost{};
  Targets *targets = nullptr;
  // With true, the call is idempotent only because it sends a key, so it stays on a target that may have made it.
  bool by_key = false;
  Clock *clock = nullptr;
  // A std::stop_token, which ends the run as a cancellation does.
  StopToken stop_token{};
  // The attempt that this call is part of. A blocking call finds that by itself on the same thread, so give it only
  // on another thread or inside a coroutine. It is read when the call begins.
  const Attempt *outer = nullptr;
};

}  // namespace ritenta

template <>
struct std::tuple_size<ritenta::Attempt> : std::integral_constant<size_t, 2> {};
template <size_t Index>
struct std::tuple_element<Index, ritenta::Attempt>
    : std::tuple_element<Index, std::tuple<uint32_t, std::optional<ritenta::Duration>>> {};

#endif
