// The vectors that every language runs, from the repository's root.
#include <ctype.h>
#include <jansson.h>
#include <ritenta.h>
#include <stdlib.h>

#include "check.h"

static const char *text(json_t *object, const char *key) {
  const char *value = json_string_value(json_object_get(object, key));
  return value ? value : "";
}

static uint64_t number(json_t *object, const char *key) {
  json_t *value = json_object_get(object, key);
  return json_is_integer(value) ? (uint64_t)json_integer_value(value) : RITENTA_NONE;
}

static int same(const char *left, const char *right) { return strcmp(left, right) == 0; }

static ritenta_policy policy_of(json_t *vector) {
  ritenta_policy policy;
  char *json = json_dumps(json_object_get(vector, "policy"), JSON_REAL_PRECISION(12));
  OK(ritenta_policy_from_json(&policy, TEXT(json), NULL));
  free(json);
  return policy;
}

static uint64_t seed_of(json_t *vector) { return strtoull(text(vector, "seed"), NULL, 10); }

static void schedule(json_t *vector) {
  const ritenta_policy policy = policy_of(vector);
  json_t *expected = json_object_get(vector, "waits");
  uint64_t waits[1000];
  size_t count = 0;
  OK(ritenta_policy_schedule(&policy, seed_of(vector), waits, 1000, &count));
  CHECK(count == json_array_size(expected));
  for (size_t at = 0; at < count; at++) CHECK(waits[at] == (uint64_t)json_integer_value(json_array_get(expected, at)));
}

static ritenta_outcome outcome_of(json_t *record) {
  ritenta_outcome outcome = {RITENTA_KIND_REFUSED, number(record, "retryAfter"), TEXT(text(record, "class"))};
  if (json_is_string(record)) {
    outcome.kind = same(json_string_value(record), "success") ? RITENTA_OUTCOME_SUCCESS : RITENTA_OUTCOME_CANCELLED;
  } else {
    while (!same(ritenta_kind_name(outcome.kind), text(record, "kind"))) outcome.kind++;
  }
  return outcome;
}

static void run(json_t *vector) {
  static const char *const actions[] = {"", "attempt", "wait", "stop", "done"};
  const ritenta_policy policy = policy_of(vector);
  ritenta_run run;
  ritenta_step step;
  OK(ritenta_run_init(&run, seed_of(vector)));
  OK(ritenta_run_set_idempotent(&run, json_is_true(json_object_get(vector, "idempotent"))));
  size_t at;
  json_t *each;
  json_array_foreach(json_object_get(vector, "steps"), at, each) {
    json_t *next = json_object_get(each, "next");
    if (!next) {
      const ritenta_outcome outcome = outcome_of(json_object_get(each, "record"));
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

static void bounds(json_t *vector) {
  const ritenta_policy policy = policy_of(vector);
  json_t *expected = json_object_get(vector, "bounds");
  ritenta_bounds bounds;
  OK(ritenta_policy_bounds(&policy, &bounds));
  CHECK(bounds.attempts == number(expected, "attempts") && bounds.max_elapsed == number(expected, "maxElapsed"));
  CHECK(bounds.min_wait == number(expected, "minWait") && bounds.max_wait == number(expected, "maxWait"));
}

static void bad_policy(json_t *vector) {
  ritenta_policy policy;
  ritenta_error error = {{0}};
  CHECK(ritenta_policy_from_json(&policy, TEXT(text(vector, "text")), &error) == RITENTA_ERROR_INVALID);
  size_t at;
  json_t *piece;
  json_array_foreach(json_object_get(vector, "mentions"), at, piece) {
    CHECK(strstr(error.message, json_string_value(piece)));
  }
}

// Line by line, as libcurl delivers a reply.
static void reply(json_t *vector) {
  ritenta_reply reply;
  ritenta_outcome outcome;
  char line[2048];
  OK(ritenta_reply_init(&reply, 0));
  snprintf(line, sizeof line, "HTTP/1.1 %d Reason\r\n", (int)number(vector, "status"));
  OK(ritenta_reply_header_line(&reply, TEXT(line)));
  const char *name;
  json_t *value;
  json_object_foreach(json_object_get(vector, "headers"), name, value) {
    snprintf(line, sizeof line, "%s: %s\r\n", name, json_string_value(value));
    OK(ritenta_reply_header_line(&reply, TEXT(line)));
  }
  OK(ritenta_reply_body(&reply, TEXT(text(vector, "body"))));
  OK(ritenta_reply_outcome(&reply, ritenta_unix_now(), &outcome));
  json_t *wait = json_object_get(vector, "retryAfterMs");
  CHECK(same(ritenta_kind_name(outcome.kind), text(vector, "kind")));
  CHECK(outcome.retry_after ==
        (json_is_number(wait) ? (uint64_t)(json_number_value(wait) * 1000 + 0.5) : RITENTA_NONE));
}

static void code(json_t *vector) {
  static const char *const domains[] = {"", "system", "curl", "grpc", "postgres", "mysql", "sqlite", "prisma"};
  uint32_t domain = RITENTA_DOMAIN_SYSTEM;
  while (!same(domains[domain], text(vector, "domain"))) domain++;
  const char *code = text(vector, "code"), *kind = text(vector, "kind");
  ritenta_outcome outcome;
  CHECK(ritenta_classify_code(domain, TEXT(code), &outcome) == (*kind ? RITENTA_OK : RITENTA_ERROR_UNLISTED));
  CHECK(same(ritenta_kind_name(outcome.kind), *kind ? kind : "unknown"));
  if (domain != RITENTA_DOMAIN_POSTGRES && isdigit((unsigned char)*code)) {
    ritenta_outcome by_number;
    ritenta_classify_number(domain, (uint32_t)atoi(code), &by_number);
    CHECK(by_number.kind == outcome.kind);
  }
}

static void each(const char *path, void (*check)(json_t *)) {
  json_t *vectors = json_load_file(path, 0, NULL), *vector;
  TEST(CHECK(json_array_size(vectors) > 0));
  size_t at;
  json_array_foreach(vectors, at, vector) {
    TEST(check(vector));
    if (checks_failed) fprintf(stderr, "in case %zu of %s\n", at, path);
  }
  json_decref(vectors);
}

int main(void) {
  each("tests/vectors/schedules.json", schedule);
  each("tests/vectors/runs.json", run);
  each("tests/vectors/bounds.json", bounds);
  each("tests/vectors/bad-policies.json", bad_policy);
  each("tests/vectors/replies.json", reply);
  each("tests/vectors/codes.json", code);
  return finish();
}
