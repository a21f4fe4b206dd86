// The vectors of policies, runs, replies and codes.
#include <ctype.h>

#include "vector.h"

static void schedule(const value *vector) {
  const ritenta_policy policy = policy_of(vector);
  const value *expected = field(vector, "waits");
  uint64_t waits[1000];
  size_t count = 0;
  OK(ritenta_policy_schedule(&policy, number(vector, "seed"), waits, 1000, &count));
  CHECK(count == expected->count);
  for (size_t at = 0; at < count && at < expected->count; at++) CHECK(waits[at] == whole(&expected->items[at]));
}

static ritenta_outcome outcome_of(const value *record) {
  ritenta_outcome outcome = {kind_named(text(record, "kind")), number(record, "retryAfter"),
                             TEXT(text(record, "class"))};
  if (*record->text) outcome.kind = same(record->text, "success") ? RITENTA_OUTCOME_SUCCESS : RITENTA_OUTCOME_CANCELLED;
  return outcome;
}

static void run(const value *vector) {
  static const char *const actions[] = {"", "attempt", "wait", "stop", "done"};
  const ritenta_policy policy = policy_of(vector);
  ritenta_run run;
  ritenta_step step;
  OK(ritenta_run_init(&run, number(vector, "seed")));
  OK(ritenta_run_set_idempotent(&run, same(text(vector, "idempotent"), "true") ? 1 : 0));
  EACH(each, field(vector, "steps")) {
    const value *next = field(each, "next");
    if (!next->key) {
      const ritenta_outcome outcome = outcome_of(field(each, "record"));
      OK(ritenta_run_record(&run, &policy, &outcome, number(each, "now"), &step));
      continue;
    }
    OK(ritenta_run_next(&run, &policy, number(each, "now"), &step));
    CHECK(same(actions[step.action], text(next, "action")));
    CHECK((step.number ? step.number : RITENTA_NONE) == number(next, "number"));
    CHECK(step.timeout == number(next, "timeout") && step.delay == number(next, "delay"));
    CHECK(same(ritenta_reason_name(step.reason), text(next, "reason")));
    CHECK(step.retry_after == number(next, "retryAfter"));
  }
}

static void bounds(const value *vector) {
  const ritenta_policy policy = policy_of(vector);
  const value *expected = field(vector, "bounds");
  ritenta_bounds bounds;
  OK(ritenta_policy_bounds(&policy, &bounds));
  CHECK(bounds.attempts == number(expected, "attempts") && bounds.max_elapsed == number(expected, "maxElapsed"));
  CHECK(bounds.min_wait == number(expected, "minWait") && bounds.max_wait == number(expected, "maxWait"));
}

#ifdef RITENTA_HOSTED
static void bad_policy(const value *vector) {
  ritenta_policy policy;
  ritenta_error error = {{0}};
  CHECK(ritenta_policy_from_json(&policy, TEXT(text(vector, "text")), &error) == RITENTA_ERROR_INVALID);
  EACH(piece, field(vector, "mentions")) CHECK(strstr(error.message, piece->text));
}
#else
static int has_no_body(const value *vector) { return !*text(vector, "body"); }
#endif

// Line by line, as libcurl delivers a reply.
static void reply(const value *vector) {
  const uint64_t unix_now = UINT64_C(1800000000) * SECOND;
  ritenta_reply reply;
  ritenta_outcome outcome;
  ritenta_event event;
  char line[2048];
  OK(ritenta_reply_init(&reply, 0));
  snprintf(line, sizeof line, "HTTP/1.1 %s Reason\r\n", text(vector, "status"));
  OK(ritenta_reply_header_line(&reply, TEXT(line)));
  EACH(header, field(vector, "headers")) {
    snprintf(line, sizeof line, "%s: %s\r\n", header->key, header->text);
    OK(ritenta_reply_header_line(&reply, TEXT(line)));
  }
#ifdef RITENTA_HOSTED
  OK(ritenta_reply_body(&reply, TEXT(text(vector, "body"))));
#endif
  OK(ritenta_reply_outcome(&reply, unix_now, &outcome));
  CHECK(same(ritenta_kind_name(outcome.kind), text(vector, "kind")));
  CHECK(outcome.retry_after == ms(field(vector, "retryAfterMs")));
  OK(ritenta_reply_event(&reply, 1, unix_now, &event));
  CHECK(event.failure.kind == outcome.kind && event.failure.retry_after == outcome.retry_after);
  CHECK(!*text(vector, "rejected") || same(text(vector, "rejected"), event.rejected ? "true" : "false"));
}

static void code(const value *vector) {
  static const char *const domains[] = {"", "system", "curl", "grpc", "postgres", "mysql", "sqlite", "prisma"};
  uint32_t domain = RITENTA_DOMAIN_SYSTEM;
  while (!same(domains[domain], text(vector, "domain"))) domain++;
  const char *code = text(vector, "code"), *kind = text(vector, "kind");
  ritenta_outcome outcome;
  CHECK(ritenta_classify_code(domain, TEXT(code), &outcome) == (*kind ? RITENTA_OK : RITENTA_ERROR_UNLISTED));
  CHECK(same(ritenta_kind_name(outcome.kind), *kind ? kind : "unknown"));
  // A system's number is an errno, which only ritenta_classify_number takes.
  if (domain != RITENTA_DOMAIN_POSTGRES && domain != RITENTA_DOMAIN_SYSTEM && isdigit((unsigned char)*code)) {
    ritenta_outcome by_number;
    ritenta_classify_number(domain, (uint32_t)atoi(code), &by_number);
    CHECK(by_number.kind == outcome.kind);
  }
}

int main(void) {
  run_cases("schedules", schedule, NULL);
  run_cases("runs", run, NULL);
  run_cases("bounds", bounds, NULL);
  run_cases("codes", code, NULL);
#ifdef RITENTA_HOSTED
  run_cases("bad-policies", bad_policy, NULL);
  run_cases("replies", reply, NULL);
#else
  run_cases("replies", reply, has_no_body);
#endif
  return finish();
}
