// A tour of the C API that needs no other file, so it also runs on the shared, the bare and the cross-compiled library.
#include "check.h"
#include "ritenta.h"

static const ritenta_outcome refused = {RITENTA_KIND_REFUSED, RITENTA_NONE, NULL, 0};
static const ritenta_outcome success = {RITENTA_OUTCOME_SUCCESS, RITENTA_NONE, NULL, 0};

static ritenta_policy nightly(void) {
  const uint64_t delays[] = {30 * SECOND, 120 * SECOND};
  ritenta_builder builder;
  ritenta_policy policy;
  OK(ritenta_builder_init(&builder));
  OK(ritenta_builder_set_list(&builder, RITENTA_OPTION_DELAYS, delays, 2, NULL));
  OK(ritenta_builder_build(&builder, &policy, NULL));
  return policy;
}

// Ends every attempt with this outcome, on a clock that stands still.
static ritenta_report drive(ritenta_run *run, const ritenta_policy *policy, const ritenta_outcome *outcome) {
  ritenta_step step;
  ritenta_report report;
  while (!ritenta_run_next(run, policy, 0, &step) && step.action <= RITENTA_ACTION_WAIT) {
    OK(step.action == RITENTA_ACTION_WAIT ? ritenta_run_slept(run, 0)
                                          : ritenta_run_record(run, policy, outcome, 0, &step));
  }
  OK(ritenta_run_report(run, &report));
  return report;
}

static void a_nightly_job_makes_three_attempts_in_150_seconds(void) {
  const ritenta_policy policy = nightly();
  ritenta_run run;
  OK(ritenta_run_init(&run, 0));
  const ritenta_report report = drive(&run, &policy, &refused);
  CHECK(report.attempts == 3 && report.elapsed == 150 * SECOND && report.retry_after == RITENTA_NONE);
  CHECK(!strcmp(ritenta_reason_name(report.reason), "attempts") && !strcmp(ritenta_kind_name(report.kind), "refused"));
  CHECK(strchr(ritenta_version(), '.') && !strcmp(ritenta_status_text(RITENTA_OK), "success"));
}

static void classes_make_five_three_and_one_calls(void) {
  const uint64_t delays[] = {1, 2};
  const ritenta_outcome outcomes[] = {{RITENTA_KIND_UNKNOWN, RITENTA_NONE, TEXT("transient")},
                                      {RITENTA_KIND_REFUSED, RITENTA_NONE, TEXT("deadlock")},
                                      {RITENTA_KIND_PERMANENT, RITENTA_NONE, NULL, 0}};
  ritenta_builder builder;
  ritenta_policy policy;
  ritenta_run run;
  OK(ritenta_builder_init(&builder));
  OK(ritenta_builder_class_set(&builder, TEXT("transient"), RITENTA_OPTION_MAX_ATTEMPTS, 5, NULL));
  OK(ritenta_builder_class_set_text(&builder, TEXT("transient"), RITENTA_OPTION_JITTER, TEXT("full"), NULL));
  OK(ritenta_builder_class_set_list(&builder, TEXT("deadlock"), RITENTA_OPTION_DELAYS, delays, 2, NULL));
  OK(ritenta_builder_build(&builder, &policy, NULL));
  for (uint32_t at = 0; at < 3; at++) {
    OK(ritenta_run_init(&run, 0));
    OK(ritenta_run_set_seed(&run, at));
    CHECK(drive(&run, &policy, &outcomes[at]).attempts == 5 - 2 * at);
  }
  OK(ritenta_run_init(&run, 0));
  OK(ritenta_run_set_idempotent(&run, 0));
  CHECK(drive(&run, &policy, &outcomes[0]).reason == RITENTA_REASON_UNSAFE);
}

static void covering_gives_the_schedule_and_its_bounds(void) {
  ritenta_builder builder;
  ritenta_policy policy;
  ritenta_bounds bounds;
  uint64_t waits[9];
  size_t count;
  OK(ritenta_builder_init(&builder));
  OK(ritenta_builder_set(&builder, RITENTA_OPTION_MAX_ATTEMPTS, 3, NULL));
  OK(ritenta_builder_set_text(&builder, RITENTA_OPTION_JITTER, TEXT("none"), NULL));
  OK(ritenta_builder_covering(&builder, 150 * SECOND, &policy, NULL));
  OK(ritenta_policy_schedule(&policy, 0, waits, 9, &count));
  OK(ritenta_policy_bounds(&policy, &bounds));
  CHECK(count == 2 && waits[0] == 50 * SECOND && waits[1] == 100 * SECOND);
  CHECK(bounds.attempts == 3 && bounds.min_wait == 150 * SECOND && bounds.max_elapsed == RITENTA_NONE);
}

static void replies_and_codes_become_outcomes(void) {
  ritenta_reply reply;
  ritenta_outcome outcome;
  uint32_t idempotent;
  OK(ritenta_reply_init(&reply, 429));
  OK(ritenta_reply_header(&reply, TEXT("Retry-After"), TEXT("7")));
  OK(ritenta_reply_outcome(&reply, 0, &outcome));
  CHECK(outcome.kind == RITENTA_KIND_THROTTLED && outcome.retry_after == 7 * SECOND);
  OK(ritenta_reply_header_line(&reply, TEXT("HTTP/1.1 303 See Other\r\n")));
  OK(ritenta_reply_curl_outcome(&reply, 7, 120, 1, 0, &outcome));
  CHECK(outcome.kind == RITENTA_KIND_UNKNOWN);
  OK(ritenta_classify_code(RITENTA_DOMAIN_POSTGRES, TEXT("40P01"), &outcome));
  CHECK(outcome.kind == RITENTA_KIND_REFUSED);
  OK(ritenta_classify_number(RITENTA_DOMAIN_CURL, 60, &outcome));
  CHECK(outcome.kind == RITENTA_KIND_PERMANENT);
  CHECK(!ritenta_is_idempotent(TEXT("POST"), 0, &idempotent) && idempotent == 0);
  CHECK(!ritenta_is_idempotent(TEXT("POST"), 1, &idempotent) && idempotent == 1);
}

// The step that follows a new run's first attempt, or that takes its place.
static ritenta_step first(const ritenta_shared *shared, const ritenta_outcome *outcome) {
  const ritenta_policy policy = nightly();
  ritenta_run run;
  ritenta_step step;
  OK(ritenta_run_init(&run, 0));
  OK(ritenta_run_next_with(&run, &policy, shared, 0, &step));
  if (step.action == RITENTA_ACTION_ATTEMPT) OK(ritenta_run_record_with(&run, &policy, shared, outcome, 0, &step));
  return step;
}

static void a_budget_runs_out(void) {
  ritenta_budget budget;
  ritenta_budget_state state;
  const ritenta_shared shared = {&budget, NULL, NULL};
  OK(ritenta_budget_init(&budget));
  OK(ritenta_budget_set(&budget, RITENTA_SETTING_RESERVE, 1, NULL));
  OK(ritenta_budget_set(&budget, RITENTA_SETTING_RATIO, 1000000, NULL));
  OK(ritenta_budget_set(&budget, RITENTA_SETTING_REFILL, 9 * SECOND, NULL));
  CHECK(first(&shared, &refused).action == RITENTA_ACTION_WAIT);
  CHECK(first(&shared, &refused).reason == RITENTA_REASON_BUDGET);
  CHECK(!ritenta_budget_read(&budget, 0, &state) && state.tokens == 0 && state.retry_after / SECOND == 9);
  CHECK(first(&shared, &success).action == RITENTA_ACTION_DONE);
  CHECK(!ritenta_budget_read(&budget, 0, &state) && state.tokens == 1 && state.retry_after == RITENTA_NONE);
}

static void a_breaker_opens(void) {
  ritenta_breaker breaker;
  ritenta_breaker_state state;
  const ritenta_shared shared = {NULL, &breaker, NULL};
  OK(ritenta_breaker_init(&breaker));
  OK(ritenta_breaker_set(&breaker, RITENTA_SETTING_THRESHOLD, 1, NULL));
  OK(ritenta_breaker_set(&breaker, RITENTA_SETTING_COOLDOWN, 40 * SECOND, NULL));
  OK(ritenta_breaker_set(&breaker, RITENTA_SETTING_PROBE_TIMEOUT, SECOND, NULL));
  CHECK(first(&shared, &refused).reason == RITENTA_REASON_BREAKER);
  CHECK(first(&shared, &success).retry_after == 40 * SECOND);
  OK(ritenta_breaker_read(&breaker, SECOND, &state));
  CHECK(!strcmp(ritenta_breaker_state_name(state.state), "open") && state.failures == 1);
  CHECK(state.retry_after == 39 * SECOND);
}

static void a_pacer_shares_a_servers_wait(void) {
  const ritenta_outcome throttled = {RITENTA_KIND_THROTTLED, 7 * SECOND, NULL, 0};
  ritenta_pacer pacer;
  ritenta_pacer_state state;
  const ritenta_shared shared = {NULL, NULL, &pacer};
  OK(ritenta_pacer_init(&pacer));
  OK(ritenta_pacer_set(&pacer, RITENTA_SETTING_MAX_INTERVAL, SECOND, NULL));
  OK(ritenta_pacer_set(&pacer, RITENTA_SETTING_FORGET_AFTER, 60 * SECOND, NULL));
  first(&shared, &throttled);
  const ritenta_step step = first(&shared, &success);
  CHECK(!strcmp(ritenta_source_name(step.source), "pacer") && step.delay == 7 * SECOND);
  OK(ritenta_pacer_read(&pacer, 0, &state));
  CHECK(state.interval <= SECOND && state.waiting == 1 && state.retry_after == 7 * SECOND);
}

static void a_key_is_claimed_completed_and_replayed(void) {
  const ritenta_fingerprint payload = {{1}}, other = {{2}};
  const ritenta_owner mine = {{1}}, theirs = {{2}};
  ritenta_terms terms;
  ritenta_claim claim;
  OK(ritenta_terms_init(&terms));
  OK(ritenta_terms_set(&terms, RITENTA_SETTING_LEASE, 10, NULL));
  OK(ritenta_terms_set(&terms, RITENTA_SETTING_RETENTION, 100, NULL));
  CHECK(!ritenta_record_claim(NULL, &terms, &payload, &mine, 0, &claim) && claim.action == RITENTA_CLAIM_RUN);
  ritenta_record stored = claim.record;
  OK(ritenta_record_claim(&stored, &terms, &payload, &theirs, 4, &claim));
  CHECK(claim.action == RITENTA_CLAIM_IN_PROGRESS && claim.retry_after == 6);
  CHECK(ritenta_record_release(&stored, &theirs) == RITENTA_ERROR_LEASE && !ritenta_record_release(&stored, &mine));
  CHECK(ritenta_record_complete(&stored, &terms, &theirs, 10) == RITENTA_ERROR_LEASE);
  OK(ritenta_record_complete(&stored, &terms, &mine, 5));
  CHECK(stored.lease_until == RITENTA_NONE && stored.expires_at == 105);
  CHECK(!ritenta_record_claim(&stored, &terms, &payload, &theirs, 6, &claim) && claim.action == RITENTA_CLAIM_REPLAY);
  CHECK(!ritenta_record_claim(&stored, &terms, &other, &theirs, 6, &claim) && claim.action == RITENTA_CLAIM_MISMATCH);

  char key[RITENTA_KEY_CAPACITY];
  size_t length;
  CHECK(!ritenta_parse_key(TEXT("\"k-1\""), key, sizeof key, &length, NULL) && length == 3 && !strcmp(key, "k-1"));
  CHECK(!ritenta_releases_key(&terms, 503));
}

#ifdef RITENTA_HOSTED
static size_t read_file(const char *path, char *buffer, size_t capacity) {
  FILE *file = fopen(path, "rb");
  const size_t length = fread(buffer, 1, capacity, file);
  fclose(file);
  return length;
}

static void the_version_1_samples_open_and_save_again(void) {
  const uint64_t saved_at = 1798156800 * SECOND;
  char text[RITENTA_SAVED_CAPACITY], key[RITENTA_KEY_CAPACITY];
  ritenta_policy policy;
  ritenta_run run;
  size_t length, key_length;
  OK(ritenta_policy_from_json(&policy, text, read_file("tests/fixtures/policy-v1.json", text, sizeof text), NULL));
  CHECK(!ritenta_policy_to_json(&policy, text, sizeof text, &length) && strstr(text, "\"maxAttempts\":6"));
  length = read_file("tests/fixtures/run-v1.json", text, sizeof text);
  OK(ritenta_run_resume(&run, &policy, text, length, 0, saved_at, key, sizeof key, &key_length, NULL));
  OK(ritenta_run_save(&run, &policy, key, key_length, 0, saved_at, text, sizeof text, &length, NULL));
  OK(ritenta_run_resume(&run, &policy, text, length, 0, saved_at, key, sizeof key, &key_length, NULL));
  CHECK(!strcmp(key, "order-1") && drive(&run, &policy, &refused).attempts == 6);
}

static void the_host_gives_clocks_a_sleep_seeds_and_bodies(void) {
  uint64_t seeds[2];
  const uint64_t before = ritenta_now();
  ritenta_sleep(2000);
  CHECK(ritenta_now() >= before + 2000 && ritenta_unix_now() > 1700000000 * SECOND);
  CHECK(!ritenta_random_seed(&seeds[0]) && !ritenta_random_seed(&seeds[1]) && seeds[0] != seeds[1]);
  ritenta_reply reply;
  ritenta_outcome outcome;
  OK(ritenta_reply_init(&reply, 429));
  OK(ritenta_reply_body(&reply, TEXT("{\"error\":{\"type\":\"insufficient_quota\"}}")));
  CHECK(!ritenta_reply_outcome(&reply, 0, &outcome) && outcome.kind == RITENTA_KIND_QUOTA);
}
#endif

int main(void) {
  TEST(a_nightly_job_makes_three_attempts_in_150_seconds());
  TEST(classes_make_five_three_and_one_calls());
  TEST(covering_gives_the_schedule_and_its_bounds());
  TEST(replies_and_codes_become_outcomes());
  TEST(a_budget_runs_out());
  TEST(a_breaker_opens());
  TEST(a_pacer_shares_a_servers_wait());
  TEST(a_key_is_claimed_completed_and_replayed());
#ifdef RITENTA_HOSTED
  TEST(the_version_1_samples_open_and_save_again());
  TEST(the_host_gives_clocks_a_sleep_seeds_and_bodies());
#endif
  return finish();
}
