// A failed attempt, and a run that has no error to give. Include ritenta.hpp instead.
#ifndef RITENTA_FAILURE_HPP
#define RITENTA_FAILURE_HPP

#include <string>
#include <utility>

#include "crossing.hpp"

namespace ritenta {

// A failed attempt. Throw one from the callable, or return one from Options::on.
class Failure : public std::runtime_error {
 public:
  // `kind` is one of RITENTA_KIND_*. A server's wait that is already over counts as zero.
  explicit Failure(uint32_t kind, std::optional<Duration> retry_after = std::nullopt, std::string class_name = "")
      : Failure(kind, ritenta_kind_name(kind), retry_after, std::move(class_name)) {}

  // The same, with a message for what().
  Failure(uint32_t kind, const std::string &message, std::optional<Duration> retry_after = std::nullopt,
          std::string class_name = "")
      : std::runtime_error(message), kind(kind), retry_after(retry_after), class_name(std::move(class_name)) {
    if (!*ritenta_kind_name(kind)) {
      detail::refuse<std::invalid_argument>("a failure's kind must be one of RITENTA_KIND_*");
    }
  }

  // From a failure that the C functions found, such as ritenta_curl_outcome.
  explicit Failure(const ritenta_outcome &outcome) : Failure(outcome, ritenta_kind_name(outcome.kind)) {}

  Failure(const ritenta_outcome &outcome, const std::string &message)
      : Failure(outcome.kind, message, detail::duration(outcome.retry_after),
                std::string(outcome.class_name, outcome.class_name + outcome.class_length)) {}

  // From a failed event, such as that of ritenta_curl_event. what() is then like "permanent, HTTP 400,
  // API_KEY_INVALID", followed by `detail` if you give one.
  explicit Failure(const ritenta_event &event, const std::string &detail = "")
      : Failure(event.failure, describe(event, detail)) {
    doubt = event.doubt;
    rejected = event.rejected;
    local = event.local;
    failover = event.failover;
    blameless = event.blameless;
    unavailable = event.unavailable;
    unsettled = event.unsettled;
    settled = event.settled;
  }

  // For polling: the call worked, and its result is not yet the wanted one. Shared objects hear a success.
  static Failure not_yet() {
    Failure failure(RITENTA_KIND_REFUSED, "the result is not yet the wanted one");
    failure.is_not_yet = true;
    return failure;
  }

  // Puts it in the fields of an event. That event points into this failure.
  void write_to(ritenta_event &event) const {
    const uint64_t wait = retry_after > Duration(0) ? detail::micros(*retry_after) : 0;
    event.failure = {kind, retry_after ? wait : RITENTA_NONE, class_name.data(), class_name.size()};
    event.doubt = doubt;
    event.rejected = rejected;
    event.local = local;
    event.failover = failover;
    event.blameless = blameless;
    event.unavailable = unavailable;
    event.unsettled = unsettled;
    event.settled = settled;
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
  // This target cannot serve this request, as when a prompt is too long for it, and another may.
  bool failover = false;
  // The service works and this request alone failed, as when a content filter refused it. With the kind
  // `unknown` it is a model's own slip, which is asked for again only once.
  bool blameless = false;
  // The service said that it is unavailable, as with a 503.
  bool unavailable = false;
  // A receiver has begun work for the request's key and cannot give its outcome, or has replayed this as its outcome.
  bool unsettled = false;
  bool settled = false;
  bool is_not_yet = false;

 private:
  static std::string describe(const ritenta_event &event, const std::string &detail) {
    std::string message = ritenta_kind_name(event.failure.kind);
    if (event.http_status) message += ", HTTP " + std::to_string(event.http_status);
    if (*event.code) message += std::string(", ") + event.code;
    return detail.empty() ? message : message + ": " + detail;
  }
};

// The run was cancelled, or stopped before its first attempt, so there is no exception to rethrow.
class RetryError : public std::runtime_error {
 public:
  explicit RetryError(const ritenta_report &report) : std::runtime_error(describe(report)), report(report) {}

  ritenta_report report;

 private:
  static std::string describe(const ritenta_report &report) {
    const std::string message = std::string("the run stopped: ") + ritenta_reason_name(report.reason);
    if (report.reason != RITENTA_REASON_PERMANENT) return message;
    return message +
           "; its cost leaves out or exceeds a limit of its pacer, or every target has rejected its key or model";
  }
};

}  // namespace ritenta

#endif
