// What the scenario vectors leave out of ritenta_call: replies, streams, a target's own objects, and misuse.
#include <ritenta.h>

#include "check.h"

#define IS(call, name) CHECK((call) == RITENTA_ERROR_##name)

static ritenta_policy policy;
static ritenta_pacer pacer;
static ritenta_limits limits;
static ritenta_breaker breaker;
static ritenta_bench bench;
static ritenta_target targets[2];
static ritenta_context context;
static ritenta_call call;
static ritenta_scanner scanner;
static ritenta_scan scan;
static ritenta_error error;

static void prepare(size_t target_count) {
  OK(ritenta_policy_from_json(&policy, TEXT("{\"jitter\": \"none\", \"idleTimeout\": \"9s\"}"), NULL));
  OK(ritenta_pacer_init(&pacer) || ritenta_limits_init(&limits) || ritenta_breaker_init(&breaker));
  OK(ritenta_breaker_set(&breaker, RITENTA_SETTING_THRESHOLD, 1, NULL));
  OK(ritenta_call_init(&call, 7, 0) || ritenta_scanner_init(&scanner));
  targets[0] = (ritenta_target){TEXT("flash"), NULL, NULL, NULL};
  targets[1] = (ritenta_target){TEXT("lite"), NULL, NULL, NULL};
  context = (ritenta_context){.policy = &policy, .targets = targets, .target_count = target_count};
  if (target_count) OK(ritenta_bench_init(context.bench = &bench, targets, target_count, NULL));
}

// The next action that is more than a notice.
static ritenta_action next(void) {
  ritenta_action action = {0};
  do OK(ritenta_call_poll(&call, &context, &action));
  while (action.action == RITENTA_ACTION_NOTIFY || action.action == RITENTA_ACTION_WAKE);
  return action;
}

static ritenta_action after(ritenta_event event) {
  OK(ritenta_call_handle(&call, &context, &event, 0));
  return next();
}

static ritenta_action first_action(void) {
  OK(ritenta_call_init(&call, 7, 0));
  return next();
}

static ritenta_report report(void) {
  ritenta_report report;
  OK(ritenta_call_report(&call, &report));
  return report;
}

static ritenta_event replied(uint32_t status, const char *const *lines) {
  ritenta_reply reply;
  ritenta_event event;
  OK(ritenta_reply_init(&reply, status));
  for (; lines && *lines; lines++) OK(ritenta_reply_header_line(&reply, TEXT(*lines)));
  OK(ritenta_reply_event(&reply, 1, 0, &event));
  return event;
}

static void a_rejected_key_moves_on_and_a_bad_request_does_not(void) {
  prepare(2);
  CHECK(first_action().target == 0);
  const ritenta_action moved = after(replied(401, NULL));
  CHECK(moved.action == RITENTA_ACTION_ATTEMPT && moved.attempt == 2 && moved.target == 1);
  first_action();
  CHECK(after(replied(422, NULL)).action == RITENTA_ACTION_STOP);
}

static void a_redirect_before_a_429_stops_only_a_call_that_is_not_idempotent(void) {
  ritenta_event event = replied(429, NULL);
  event.doubt = 1;
  prepare(0);
  first_action();
  CHECK(after(event).action == RITENTA_ACTION_WAIT && report().kind == RITENTA_KIND_THROTTLED);
  first_action();
  OK(ritenta_call_set_idempotence(&call, RITENTA_IDEMPOTENCE_NO));
  CHECK(after(event).action == RITENTA_ACTION_STOP && report().reason == RITENTA_REASON_UNSAFE);
}

static void a_call_that_is_idempotent_by_its_key_stays_on_a_target_that_may_have_made_it(void) {
  prepare(2);
  first_action();
  OK(ritenta_call_set_idempotence(&call, RITENTA_IDEMPOTENCE_BY_KEY));
  CHECK(after(replied(502, NULL)).action == RITENTA_ACTION_WAIT);
  CHECK(after((ritenta_event){.event = RITENTA_EVENT_SLEPT}).target == 0 && report().attempts == 2);
}

static void the_breaker_hears_of_a_failure_that_is_declined_and_not_of_a_local_one(void) {
  ritenta_event declined = replied(502, NULL), local = declined;
  declined.declined = local.local = 1;
  prepare(0);
  context.breaker = &breaker;
  first_action();
  CHECK(after(local).action == RITENTA_ACTION_WAIT);
  CHECK(first_action().action == RITENTA_ACTION_ATTEMPT);
  CHECK(after(declined).action == RITENTA_ACTION_STOP && report().reason == RITENTA_REASON_PERMANENT);
  CHECK(first_action().action == RITENTA_ACTION_STOP && report().reason == RITENTA_REASON_BREAKER);
}

static void a_class_has_its_own_schedule(void) {
  prepare(0);
  OK(ritenta_policy_from_json(&policy, TEXT("{\"classes\": {\"deadlock\": {\"delays\": [\"7ms\"]}}}"), NULL));
  first_action();
  const ritenta_outcome deadlock = {RITENTA_KIND_REFUSED, RITENTA_NONE, TEXT("deadlock")};
  CHECK(after((ritenta_event){.event = RITENTA_EVENT_FAILED, .attempt = 1, .failure = deadlock}).delay == 7000);
}

static void the_limit_that_a_successful_reply_reports_holds_the_next_call_back(void) {
  static const char *const lines[] = {"x-ratelimit-limit-requests: 1", "x-ratelimit-remaining-requests: 0",
                                      "x-ratelimit-reset-requests: 40s", NULL};
  prepare(0);
  context.pacer = &pacer, context.limits = &limits;
  first_action();
  CHECK(after(replied(200, lines)).action == RITENTA_ACTION_DONE);
  const ritenta_action held = first_action();
  CHECK(held.action == RITENTA_ACTION_WAIT && held.in_line && held.delay >= 40 * SECOND);
}

static void a_call_goes_past_a_target_whose_own_pacer_is_busy_or_whose_own_breaker_is_open(void) {
  prepare(2);
  OK(ritenta_limits_add(&limits, TEXT("requests"), 1, 60 * SECOND, NULL));
  targets[0].pacer = &pacer, targets[0].limits = &limits;
  CHECK(first_action().target == 0 && first_action().target == 1);
  prepare(2);
  targets[0].breaker = &breaker;
  first_action();
  CHECK(after(replied(502, NULL)).target == 1 && first_action().target == 1);
}

static void the_bench_shows_a_servers_wait(void) {
  static const char *const lines[] = {"Retry-After: 30", NULL};
  ritenta_target_state first, second;
  prepare(2);
  first_action();
  after(replied(429, lines));
  OK(ritenta_bench_read(&bench, 0, 10 * SECOND, &first));
  OK(ritenta_bench_read(&bench, 1, 10 * SECOND, &second));
  CHECK(first.retry_after == 20 * SECOND && second.retry_after == RITENTA_NONE);
  IS(ritenta_bench_read(&bench, 2, 0, &first), NUMBER);
}

#define OPENING "event: message_start\ndata: {\"type\":\"message_start\"}\n\n"
#define HELLO "data: {\"type\":\"content_block_delta\",\"delta\":{\"text\":\"Hello\"}}\n\n"
#define OVERLOAD "event: error\ndata: {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\"}}\n\n"

static uint32_t feed_bytewise(const char *stream) {
  for (; *stream; stream++) OK(ritenta_scanner_feed(&scanner, stream, 1, &scan));
  return scan.signal;
}

static ritenta_event stream_ended(void) {
  ritenta_event event;
  OK(ritenta_scanner_finish(&scanner, &scan));
  OK(ritenta_scanner_event(&scanner, 1, 0, &event));
  return event;
}

static void an_overload_before_the_first_content_is_retried(void) {
  prepare(0);
  first_action();
  CHECK(feed_bytewise(OPENING) == RITENTA_SIGNAL_PREAMBLE);
  CHECK(feed_bytewise(OVERLOAD) == RITENTA_SIGNAL_ERROR && !scan.committed);
  CHECK(after(stream_ended()).action == RITENTA_ACTION_WAIT && report().kind == RITENTA_KIND_REFUSED);
}

static void after_the_first_content(const char *rest, uint32_t reason) {
  prepare(0);
  first_action();
  CHECK(feed_bytewise(OPENING HELLO) == RITENTA_SIGNAL_CONTENT && scan.committed);
  const ritenta_action delivery = after((ritenta_event){.event = RITENTA_EVENT_CONTENT, .attempt = 1});
  CHECK(delivery.action == RITENTA_ACTION_DELIVER && delivery.attempt == 1 && delivery.timeout == 9 * SECOND);
  feed_bytewise(rest);
  CHECK(after(stream_ended()).action == (reason ? RITENTA_ACTION_STOP : RITENTA_ACTION_DONE));
  CHECK(report().reason == reason && report().attempts == 1);
}

static void a_bad_setting_is_refused_by_name(void) {
  static ritenta_target many[40];
  const ritenta_cost huge = {TEXT("tokens"), UINT64_MAX};
  ritenta_hedger hedger;
  ritenta_hedger_state state;
  prepare(2);
  OK(ritenta_hedger_init(&hedger) || ritenta_hedger_set_text(&hedger, RITENTA_SETTING_AFTER, TEXT("2s"), NULL));
  targets[1] = targets[0];
#define NAMES(call, piece) CHECK((call) == RITENTA_ERROR_INVALID && strstr(error.message, piece))
  NAMES(ritenta_bench_init(&bench, targets, 2, &error), "stands twice");
  NAMES(ritenta_bench_init(&bench, NULL, 0, &error), "1 to 32");
  NAMES(ritenta_bench_init(&bench, many, 40, &error), "1 to 32");
  NAMES(ritenta_limits_add(&limits, TEXT("requests"), 0, SECOND, &error), "limits");
  NAMES(ritenta_limits_add_text(&limits, TEXT("requests"), TEXT("15 a minute"), &error), "15/m");
  NAMES(ritenta_limits_set(&limits, RITENTA_SETTING_CONCURRENCY, 0, &error), "concurrency");
  CHECK(ritenta_limits_set(&limits, RITENTA_SETTING_LEASE, 8, NULL) == RITENTA_ERROR_NUMBER);
  NAMES(ritenta_hedger_set(&hedger, RITENTA_SETTING_RATIO, 0, &error), "ratio");
  NAMES(ritenta_hedger_set_text(&hedger, RITENTA_SETTING_AFTER, TEXT("p100"), &error), "percentile");
  NAMES(ritenta_call_set_cost(&call, &huge, 1, &error), "cost");
  NAMES(ritenta_call_settle(&call, &context, 1, &huge, 1, 0, &error), "cost");
  CHECK(!ritenta_hedger_read(&hedger, &state) && state.delay == 2 * SECOND);
}

static void a_bad_context_or_event_is_refused_and_changes_nothing(void) {
  static uint64_t zeros[sizeof(ritenta_scanner) / sizeof(uint64_t)];
  void *const zeroed = zeros;
  const ritenta_event success = {.event = RITENTA_EVENT_SUCCEEDED, .attempt = 1};
  const ritenta_target broken[] = {{TEXT("a"), NULL, NULL, NULL}, {TEXT("b"), zeroed, NULL, NULL}};
  prepare(2);
  first_action();
#define WITH(...) ritenta_call_handle(&call, &(ritenta_context){.policy = &policy, __VA_ARGS__}, &success, 0)
  IS(WITH(.budget = zeroed), UNINITIALIZED);
  IS(WITH(.hedger = zeroed), UNINITIALIZED);
  IS(WITH(.pacer = &pacer, .limits = zeroed), UNINITIALIZED);
  IS(WITH(.targets = broken, .target_count = 2, .bench = &bench), UNINITIALIZED);
  IS(WITH(.limits = &limits), NULL);
  IS(WITH(.targets = targets, .target_count = 2), NULL);
  IS(WITH(.target_count = 2, .bench = &bench), NULL);
  IS(WITH(.targets = targets, .target_count = 1, .bench = &bench), NUMBER);
  IS(ritenta_call_handle(&call, NULL, &success, 0), NULL);
  IS(ritenta_call_handle(zeroed, &context, &success, 0), UNINITIALIZED);
  IS(ritenta_call_poll(&call, &context, NULL), NULL);
  IS(ritenta_call_set_idempotence(&call, 3), NUMBER);
  IS(ritenta_scanner_feed(zeroed, "", 0, &scan), UNINITIALIZED);
  IS(ritenta_scanner_feed(&scanner, NULL, 1, &scan), NULL);
#define GIVEN(...) ritenta_call_handle(&call, &context, &(ritenta_event){__VA_ARGS__}, 0)
  IS(GIVEN(.event = 99, .attempt = 1), NUMBER);
  IS(GIVEN(.event = RITENTA_EVENT_SUCCEEDED), NUMBER);
  IS(GIVEN(.event = RITENTA_EVENT_FAILED, .attempt = 1, .failure.kind = RITENTA_OUTCOME_SUCCESS), NUMBER);
  OK(GIVEN(.event = RITENTA_EVENT_SUCCEEDED, .attempt = 2));
  CHECK(next().action == RITENTA_ACTION_AWAIT && after(success).action == RITENTA_ACTION_DONE);
}

int main(void) {
  TEST(a_rejected_key_moves_on_and_a_bad_request_does_not());
  TEST(a_redirect_before_a_429_stops_only_a_call_that_is_not_idempotent());
  TEST(a_call_that_is_idempotent_by_its_key_stays_on_a_target_that_may_have_made_it());
  TEST(the_breaker_hears_of_a_failure_that_is_declined_and_not_of_a_local_one());
  TEST(a_class_has_its_own_schedule());
  TEST(the_limit_that_a_successful_reply_reports_holds_the_next_call_back());
  TEST(a_call_goes_past_a_target_whose_own_pacer_is_busy_or_whose_own_breaker_is_open());
  TEST(the_bench_shows_a_servers_wait());
  TEST(an_overload_before_the_first_content_is_retried());
  TEST(after_the_first_content("data: {\"type\":\"message_stop\"}\n\n", 0));
  TEST(after_the_first_content(HELLO OVERLOAD, RITENTA_REASON_INTERRUPTED));
  TEST(after_the_first_content(HELLO "data: {", RITENTA_REASON_INTERRUPTED));
  TEST(a_bad_setting_is_refused_by_name());
  TEST(a_bad_context_or_event_is_refused_and_changes_nothing());
  return finish();
}
