// One run, driven step by step. Include ritenta.hpp instead.
#ifndef RITENTA_CALL_HPP
#define RITENTA_CALL_HPP

#include <atomic>
#include <exception>
#include <list>
#include <map>

#include "doubtful_errors.hpp"
#include "objects.hpp"

namespace ritenta {

// What a Call asks for next: an attempt, or else a wait.
struct Step {
  std::optional<Attempt> attempt;
  Duration wait{};
};

// One run that never blocks, for a coroutine or an event loop. `retry` is a loop over one.
//
// Ask `next` what to do. After an attempt, call `succeed` or `fail`. After a wait, ask again. A call that is destroyed
// before its end gives back all that it holds.
class Call {
 public:
  // The policy and the options must outlive the call. `wake` must end the current wait early. Any thread may call it,
  // with locks held, so it must return at once and must not use Ritenta.
  Call(const Policy &policy, const Options &options, std::function<void()> wake)
      : options_(options),
        objects_(policy, options),
        wake_(std::move(wake)),
        layer_(std::make_shared<detail::Layer>(*this, outer_scope(options), options.idempotent == true)),
        heard_at_(now()) {
    const auto cost = parts_of(options.cost);
    detail::check(ritenta_call_init(&call_, options.seed.value_or(0), heard_at_));
    detail::check(ritenta_call_set_idempotence(&call_, idempotence_of(options)));
    detail::configure(ritenta_call_set_cost, &call_, cost.data(), cost.size());
    if (layer_->outer.layer) enter_outer_calls();
    if (is_cancelled()) handle(RITENTA_EVENT_CANCELLED);
  }

  Call(Policy &&, const Options &, std::function<void()>) = delete;
  Call(const Policy &, Options &&, std::function<void()>) = delete;
  Call(const Call &) = delete;
  Call &operator=(const Call &) = delete;

  ~Call() {
    // A call that has not been polled holds nothing, and one whose context was refused never can be.
    if (action_.action != 0 && !is_over()) {
      handle(RITENTA_EVENT_CANCELLED);
      while (!is_over()) poll();
    }
    std::lock_guard lock(layer_->mutex);
    if (action_.action == 0) detail::count_effects(layer_->outer, shown_outside_, {});
    layer_->call = nullptr;
  }

  // Gives nothing once the run has stopped.
  std::optional<Step> next() {
    if (is_over()) return std::nullopt;
    while (!is_over()) {
      if (action_.action == RITENTA_ACTION_WAIT && !end_wait()) return Step{std::nullopt, time_left()};
      poll();
      if (action_.action == RITENTA_ACTION_ATTEMPT) return Step{attempt()};
      if (action_.action == RITENTA_ACTION_WAIT) listen_for_cancellation();
    }
    if (options_.on_give_up) options_.on_give_up(report());
    return std::nullopt;
  }

  void succeed() {
    handle(RITENTA_EVENT_SUCCEEDED);
    while (!is_over()) poll();
    if (options_.on_success) options_.on_success(report());
  }

  // Takes any type of std::exception, for an attempt that returned its error.
  template <class Error>
  void fail(const Error &error) {
    // The caller may well have caused this failure by cancelling, so it says nothing about the service.
    if (is_cancelled()) return handle(RITENTA_EVENT_CANCELLED);
    find_seed();
    const std::optional<Failure> found = detail::examine(error);
    const std::optional<Failure> chosen = options_.on ? options_.on(error) : found;
    // An `on` that declines an error does not change what the service did, and the shared objects hear that.
    const bool declined =
        options_.on && chosen->kind == RITENTA_KIND_PERMANENT && !chosen->rejected && !chosen->failover;
    const std::optional<Failure> &failure = declined ? found : chosen;
    if (failure) failure->write_to(event_);
    event_.declined = declined;
    event_.doubt |= found && found->doubt;
    event_.unsettled |= found && found->unsettled;
    handle(failure && failure->is_not_yet && !declined ? RITENTA_EVENT_NOT_YET : RITENTA_EVENT_FAILED);

    do poll();
    while (action_.action != RITENTA_ACTION_NOTIFY);
    if (action_.moment != RITENTA_MOMENT_RETRY) return;
    if (options_.on_retry && !is_cancelled()) options_.on_retry(error, report(), *detail::duration(action_.delay));
    // No wait follows on the way to another target, so the call learns here what happened during the hook.
    if (action_.delay == 0) handle(is_cancelled() ? RITENTA_EVENT_CANCELLED : RITENTA_EVENT_SLEPT);
  }

#ifdef RITENTA_HAS_EXCEPTIONS
  // For an attempt that threw. Call it in the `catch`, with what that caught.
  void caught(const std::exception &error) {
    const std::exception_ptr thrown = errors_[action_.target] = std::current_exception();
    const auto *inner = dynamic_cast<const RetryError *>(&error);
    if (inner && inner->report.reason == RITENTA_REASON_CANCELLED) return handle(RITENTA_EVENT_CANCELLED);
    if (detail::DoubtfulErrors::all().has(thrown, error)) {
      std::lock_guard lock(layer_->mutex);
      detail::count_effects({layer_, action_.attempt}, {}, {1, 1});
    }
    fail(error);
  }

  // For a run that has stopped. It throws the last exception that was caught, or else a RetryError. If a backup could
  // not serve the call, it is the last exception of the more preferred target.
  [[noreturn]] void rethrow() const {
    const auto last = errors_.find(action_.target);
    const bool has_error = last != errors_.end() && report().reason != RITENTA_REASON_CANCELLED;
    const std::exception_ptr error = has_error ? last->second : std::make_exception_ptr(RetryError(report()));
    detail::DoubtfulErrors::all().note(error, shown_outside_.forbids_repeat && report().attempts > 0);
    std::rethrow_exception(error);
  }
#endif

  ritenta_report report() const {
    std::lock_guard lock(layer_->mutex);
    ritenta_report report;
    detail::check(ritenta_call_report(&call_, &report));
    return report;
  }

 private:
  static detail::Scope outer_scope(const Options &options) {
    if (options.outer) return options.outer->scope;
    return detail::current_scope ? *detail::current_scope : detail::Scope{};
  }

  static uint32_t idempotence_of(const Options &options) {
    if (options.idempotent == false) return RITENTA_IDEMPOTENCE_NO;
    return options.by_key ? RITENTA_IDEMPOTENCE_BY_KEY : RITENTA_IDEMPOTENCE_YES;
  }

  static std::vector<ritenta_cost> parts_of(const Cost &cost) {
    std::vector<ritenta_cost> parts;
    for (const auto &[name, amount] : cost) parts.push_back({name.data(), name.size(), amount});
    return parts;
  }

  uint64_t now() const { return options_.clock ? static_cast<uint64_t>(options_.clock->now().count()) : ritenta_now(); }
  bool is_over() const { return action_.action == RITENTA_ACTION_STOP || action_.action == RITENTA_ACTION_DONE; }

  bool is_cancelled() const {
    const Cancellation *stop = options_.stop_token.cancellation();
    return (options_.cancellation && options_.cancellation->cancelled()) || (stop && stop->cancelled());
  }

  void listen_for_cancellation() {
    if (!subscriptions_.empty()) return;
    for (const Cancellation *each : {options_.cancellation, options_.stop_token.cancellation()}) {
      if (each) subscriptions_.emplace_back(*each, wake_);
    }
  }

  // Shows this call to the calls around it, and has their attempts give back what it needs.
  void enter_outer_calls() {
    std::lock_guard lock(layer_->mutex);
    show_outside();
    if (shown_outside_.forbids_repeat && detail::is_superseded(layer_->outer)) return deliver(RITENTA_EVENT_WITHHELD);
    bool has_place = false;
    for (const detail::Scope *scope = &layer_->outer; scope->layer; scope = &scope->layer->outer) {
      Call *outer = scope->layer->call;
      if (!outer) continue;
      std::lock_guard objects_lock(outer->objects_);
      uint32_t shares_pacer;
      detail::check(ritenta_call_hand_back(&outer->call_, outer->objects_.context(), scope->attempt, scope->target,
                                           &call_, objects_.context(), outer->now(), &shares_pacer));
      if (shares_pacer && !std::exchange(has_place, true)) objects_.place.arrival = outer->objects_.place.arrival;
    }
  }

  // It needs the layer's lock.
  void show_outside() {
    ritenta_effects effects;
    detail::check(ritenta_call_effects(&call_, &effects));
    detail::count_effects(layer_->outer, std::exchange(shown_outside_, effects), effects);
  }

  // A line is joined and woken under the same lock as the decision, so that no wake is lost. Likewise, no inner call
  // can begin between the last look at the inner calls and the start of an attempt.
  void poll() {
    std::lock_guard layer_lock(layer_->mutex);
    std::lock_guard lock(objects_);
    const ritenta_effects inside = layer_->inside();
    detail::check(ritenta_call_set_inside(&call_, &inside));
    detail::check(ritenta_call_poll(&call_, objects_.context(), &action_));
    if (action_.action == RITENTA_ACTION_ATTEMPT) layer_->begin_attempt(action_.attempt, action_.is_new_work);
    if (action_.action == RITENTA_ACTION_WAKE) objects_.wake_first(action_.target);
    if (action_.action == RITENTA_ACTION_WAIT) is_woken_ = has_given_wait_ = false;
    if (action_.in_line) objects_.join_line(action_.target, wake_in_line_);
    if (is_over()) show_outside();
  }

  void handle(uint32_t type) {
    std::lock_guard lock(layer_->mutex);
    deliver(type);
  }

  // Hands over the event, with all that has been noted in it since the last. It needs the layer's lock.
  void deliver(uint32_t type) {
    ritenta_event event = std::exchange(event_, {});
    event.event = type;
    event.attempt = action_.attempt;
    const ritenta_effects inside = layer_->inside();
    std::lock_guard lock(objects_);
    heard_at_ = now();
    detail::check(ritenta_call_set_inside(&call_, &inside));
    detail::check(ritenta_call_handle(&call_, objects_.context(), &event, heard_at_));
  }

  Attempt attempt() {
    const uint32_t number = action_.attempt;
    Attempt attempt{number, detail::duration(action_.timeout)};
    if (options_.targets) attempt.target = (*options_.targets)[action_.target].name;
    attempt.target_index = action_.target;
    attempt.scope = {layer_, number, action_.target};
    attempt.report_limits = [this](const ritenta_event &event) { event_.allowance = event.allowance; };
    attempt.settle = [this, number](const Cost &cost) {
      const auto parts = parts_of(cost);
      std::lock_guard layer_lock(layer_->mutex);
      std::lock_guard lock(objects_);
      detail::configure(ritenta_call_settle, &call_, objects_.context(), number, parts.data(), parts.size(), now());
    };
    return attempt;
  }

  // The wait counts from the last event, so a slow hook does not add to it.
  Duration time_left() const {
    const uint64_t passed = now() - heard_at_;
    return *detail::duration(action_.delay > passed ? action_.delay - passed : 0);
  }

  // Ends the current wait, unless there is no reason to yet. A test's clock need not move when it sleeps.
  bool end_wait() {
    if (is_cancelled()) {
      handle(RITENTA_EVENT_CANCELLED);
    } else if (is_woken_) {
      handle(RITENTA_EVENT_WOKEN);
    } else if (time_left() == Duration(0) || (options_.clock && std::exchange(has_given_wait_, true))) {
      handle(RITENTA_EVENT_SLEPT);
    } else {
      return false;
    }
    return true;
  }

  // Only a failure makes it worth a system call.
  void find_seed() {
    if (options_.seed || std::exchange(has_seed_, true)) return;
    uint64_t seed;
    detail::check(ritenta_random_seed(&seed));
    std::lock_guard lock(layer_->mutex);
    detail::check(ritenta_call_set_seed(&call_, seed));
  }

  const Options &options_;
  detail::Objects objects_;
  const std::function<void()> wake_;
  // Another call has made room in the line that this one waits in.
  std::atomic<bool> is_woken_{false};
  const std::function<void()> wake_in_line_ = [this] {
    is_woken_ = true;
    wake_();
  };
  std::list<detail::Subscription> subscriptions_;
  const std::shared_ptr<detail::Layer> layer_;
  // What the calls around this one have last been told of it.
  ritenta_effects shown_outside_{};
  // The last exception of each target.
  std::map<uint32_t, std::exception_ptr> errors_;
  uint64_t heard_at_;
  ritenta_call call_;
  ritenta_action action_{};
  ritenta_event event_{};
  bool has_given_wait_ = false;
  bool has_seed_ = false;
};

}  // namespace ritenta

#endif
