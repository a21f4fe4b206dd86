// NULLs, zeroed structs, bad numbers and calls out of order.
#include <ritenta.h>

#include "check.h"

#define IS(call, name) CHECK((call) == RITENTA_ERROR_##name)

static ritenta_builder builder;
static ritenta_policy policy;
static ritenta_run run;
static ritenta_reply reply;
static ritenta_budget budget;
static ritenta_breaker breaker;
static ritenta_pacer pacer;
static ritenta_terms terms;
static ritenta_step step;
static ritenta_outcome outcome;
static ritenta_error error;
static char buffer[RITENTA_SAVED_CAPACITY];
static size_t length;

static const ritenta_outcome refused = {RITENTA_KIND_REFUSED, RITENTA_NONE, NULL, 0};
static const ritenta_shared nothing = {NULL, NULL, NULL};
static const ritenta_fingerprint fingerprint = {{1}};
static const ritenta_owner owner = {{2}};

static void prepare(void) {
  OK(ritenta_builder_init(&builder));
  OK(ritenta_builder_build(&builder, &policy, NULL));
  OK(ritenta_run_init(&run, 7));
  OK(ritenta_reply_init(&reply, 503));
  OK(ritenta_budget_init(&budget));
  OK(ritenta_breaker_init(&breaker));
  OK(ritenta_pacer_init(&pacer));
  OK(ritenta_terms_init(&terms));
}

// Gives `bad` to each parameter that reads an opaque struct.
static void is_refused_in_place_of_every_opaque_struct(void *bad, ritenta_status expected) {
  prepare();
  uint64_t waits[1] = {1};
  ritenta_bounds bounds;
  ritenta_report report;
  ritenta_budget_state budget_state;
  ritenta_breaker_state breaker_state;
  ritenta_pacer_state pacer_state;
  ritenta_record record = {fingerprint, owner, 5, 9};
  ritenta_claim claim;
  const ritenta_status statuses[] = {
      ritenta_builder_set(bad, RITENTA_OPTION_MAX_ATTEMPTS, 3, &error),
      ritenta_builder_set_text(bad, RITENTA_OPTION_JITTER, TEXT("none"), NULL),
      ritenta_builder_set_list(bad, RITENTA_OPTION_DELAYS, waits, 1, NULL),
      ritenta_builder_class_set(bad, TEXT("a"), RITENTA_OPTION_MAX_ATTEMPTS, 3, NULL),
      ritenta_builder_class_set_text(bad, TEXT("a"), RITENTA_OPTION_JITTER, TEXT("none"), NULL),
      ritenta_builder_class_set_list(bad, TEXT("a"), RITENTA_OPTION_DELAYS, waits, 1, NULL),
      ritenta_builder_build(bad, &policy, NULL),
      ritenta_builder_covering(bad, SECOND, &policy, NULL),
      ritenta_policy_schedule(bad, 0, waits, 1, &length),
      ritenta_policy_bounds(bad, &bounds),
      ritenta_policy_to_json(bad, buffer, sizeof buffer, &length),
      ritenta_run_set_seed(bad, 1),
      ritenta_run_set_idempotent(bad, 1),
      ritenta_run_next(bad, &policy, 0, &step),
      ritenta_run_next(&run, bad, 0, &step),
      ritenta_run_next_with(bad, &policy, &nothing, 0, &step),
      ritenta_run_next_with(&run, bad, &nothing, 0, &step),
      ritenta_run_record(bad, &policy, &refused, 0, &step),
      ritenta_run_record(&run, bad, &refused, 0, &step),
      ritenta_run_record_with(bad, &policy, &nothing, &refused, 0, &step),
      ritenta_run_record_with(&run, bad, &nothing, &refused, 0, &step),
      ritenta_run_slept(bad, 0),
      ritenta_run_report(bad, &report),
      ritenta_run_save(bad, &policy, NULL, 0, 0, 0, buffer, sizeof buffer, &length, NULL),
      ritenta_run_save(&run, bad, NULL, 0, 0, 0, buffer, sizeof buffer, &length, NULL),
      ritenta_run_resume(&run, bad, TEXT("{}"), 0, 0, buffer, sizeof buffer, &length, NULL),
      ritenta_reply_header(bad, TEXT("a"), TEXT("b")),
      ritenta_reply_header_line(bad, TEXT("a: b")),
      ritenta_reply_body(bad, TEXT("{}")),
      ritenta_reply_outcome(bad, 0, &outcome),
      ritenta_reply_curl_outcome(bad, 0, 0, 0, 0, &outcome),
      ritenta_budget_set(bad, RITENTA_SETTING_RESERVE, 1, NULL),
      ritenta_budget_read(bad, 0, &budget_state),
      ritenta_breaker_set(bad, RITENTA_SETTING_THRESHOLD, 1, NULL),
      ritenta_breaker_read(bad, 0, &breaker_state),
      ritenta_pacer_set(bad, RITENTA_SETTING_MAX_INTERVAL, 1, NULL),
      ritenta_pacer_read(bad, 0, &pacer_state),
      ritenta_terms_set(bad, RITENTA_SETTING_LEASE, 1, NULL),
      ritenta_record_claim(NULL, bad, &fingerprint, &owner, 0, &claim),
      ritenta_record_complete(&record, bad, &owner, 0),
  };
  for (size_t at = 0; at < sizeof statuses / sizeof *statuses; at++) CHECK(statuses[at] == expected);
  CHECK(strcmp(error.message, ritenta_status_text(expected)) == 0);
}

static void every_other_null_is_refused(void) {
  prepare();
  ritenta_record record = {fingerprint, owner, 5, 9};
  ritenta_claim claim;
  uint32_t flag;
  const ritenta_status statuses[] = {
      ritenta_builder_init(NULL),
      ritenta_run_init(NULL, 0),
      ritenta_reply_init(NULL, 200),
      ritenta_budget_init(NULL),
      ritenta_breaker_init(NULL),
      ritenta_pacer_init(NULL),
      ritenta_terms_init(NULL),
      ritenta_random_seed(NULL),
      ritenta_builder_set_text(&builder, RITENTA_OPTION_JITTER, NULL, 4, NULL),
      ritenta_builder_set_list(&builder, RITENTA_OPTION_DELAYS, NULL, 1, NULL),
      ritenta_builder_class_set(&builder, NULL, 1, RITENTA_OPTION_MAX_ATTEMPTS, 3, NULL),
      ritenta_builder_build(&builder, NULL, NULL),
      ritenta_builder_covering(&builder, SECOND, NULL, NULL),
      ritenta_policy_from_json(NULL, TEXT("{}"), NULL),
      ritenta_policy_from_json(&policy, NULL, 2, NULL),
      ritenta_policy_to_json(&policy, NULL, 9, &length),
      ritenta_policy_to_json(&policy, buffer, sizeof buffer, NULL),
      ritenta_policy_schedule(&policy, 0, NULL, 1, &length),
      ritenta_policy_schedule(&policy, 0, NULL, 0, NULL),
      ritenta_policy_bounds(&policy, NULL),
      ritenta_run_next(&run, &policy, 0, NULL),
      ritenta_run_next_with(&run, &policy, NULL, 0, &step),
      ritenta_run_next_with(&run, &policy, &nothing, 0, NULL),
      ritenta_run_record(&run, &policy, NULL, 0, &step),
      ritenta_run_record(&run, &policy, &refused, 0, NULL),
      ritenta_run_record_with(&run, &policy, NULL, &refused, 0, &step),
      ritenta_run_report(&run, NULL),
      ritenta_run_save(&run, &policy, NULL, 1, 0, 0, buffer, sizeof buffer, &length, NULL),
      ritenta_run_resume(NULL, &policy, TEXT("{}"), 0, 0, buffer, sizeof buffer, &length, NULL),
      ritenta_reply_header(&reply, NULL, 1, TEXT("b")),
      ritenta_reply_header_line(&reply, NULL, 1),
      ritenta_reply_body(&reply, NULL, 1),
      ritenta_reply_outcome(&reply, 0, NULL),
      ritenta_reply_curl_outcome(&reply, 0, 0, 0, 0, NULL),
      ritenta_classify_code(RITENTA_DOMAIN_SYSTEM, NULL, 1, &outcome),
      ritenta_classify_number(RITENTA_DOMAIN_CURL, 7, NULL),
      ritenta_is_idempotent(NULL, 3, 0, &flag),
      ritenta_is_idempotent(TEXT("GET"), 0, NULL),
      ritenta_budget_read(&budget, 0, NULL),
      ritenta_breaker_read(&breaker, 0, NULL),
      ritenta_pacer_read(&pacer, 0, NULL),
      ritenta_record_claim(NULL, &terms, NULL, &owner, 0, &claim),
      ritenta_record_claim(NULL, &terms, &fingerprint, NULL, 0, &claim),
      ritenta_record_claim(NULL, &terms, &fingerprint, &owner, 0, NULL),
      ritenta_record_complete(NULL, &terms, &owner, 0),
      ritenta_record_release(&record, NULL),
      ritenta_parse_key(NULL, 1, buffer, sizeof buffer, &length, NULL),
  };
  for (size_t at = 0; at < sizeof statuses / sizeof *statuses; at++) CHECK(statuses[at] == RITENTA_ERROR_NULL);
  ritenta_report report;
  OK(ritenta_run_report(&run, &report));
  CHECK(report.attempts == 0);
}

static void one_struct_does_not_pass_for_another(void) {
  prepare();
  ritenta_pacer zeroed = {{0}};
  const ritenta_shared swapped = {(void *)&breaker, NULL, NULL}, blank = {NULL, NULL, &zeroed};
  IS(ritenta_run_next(&run, (void *)&builder, 0, &step), UNINITIALIZED);
  IS(ritenta_run_next_with(&run, &policy, &swapped, 0, &step), UNINITIALIZED);
  IS(ritenta_run_next_with(&run, &policy, &blank, 0, &step), UNINITIALIZED);
}

static void bad_numbers_and_text_are_refused(void) {
  prepare();
  const ritenta_outcome zeroed = {0, 0, NULL, 0}, garbled = {RITENTA_KIND_REFUSED, 0, "\xff", 1};
  OK(ritenta_run_next(&run, &policy, 0, &step));
  IS(ritenta_run_record(&run, &policy, &zeroed, 0, &step), NUMBER);
  IS(ritenta_run_record(&run, &policy, &garbled, 0, &step), TEXT);
  IS(ritenta_builder_set(&builder, 0, 1, NULL), NUMBER);
  IS(ritenta_builder_set(&builder, RITENTA_SETTING_RATIO, 1, NULL), NUMBER);
  IS(ritenta_budget_set(&budget, RITENTA_SETTING_THRESHOLD, 1, NULL), NUMBER);
  IS(ritenta_reply_init(&reply, 65536 + 200), NUMBER);
  IS(ritenta_classify_number(99, 1, &outcome), NUMBER);
  IS(ritenta_classify_number(RITENTA_DOMAIN_SYSTEM, 0, &outcome), UNLISTED);
  IS(ritenta_policy_from_json(&policy, "{}", SIZE_MAX, NULL), NUMBER);
  IS(ritenta_policy_from_json(&policy, "\xff\xfe{\0}\0", 6, NULL), TEXT);
  CHECK(*ritenta_status_text(UINT32_MAX) && !*ritenta_kind_name(0) && !*ritenta_reason_name(UINT32_MAX));
}

static void zero_is_neither_a_default_nor_for_ever(void) {
  prepare();
  IS(ritenta_builder_set(&builder, RITENTA_OPTION_MAX_ATTEMPTS, 0, &error), INVALID);
  CHECK(strstr(error.message, "maxAttempts must be"));
  IS(ritenta_builder_set(&builder, RITENTA_OPTION_MAX_ATTEMPTS, (uint64_t)-1, NULL), INVALID);
  IS(ritenta_builder_set(&builder, RITENTA_OPTION_DEADLINE, 0, &error), INVALID);
  CHECK(strstr(error.message, "deadline must be"));
  IS(ritenta_breaker_set(&breaker, RITENTA_SETTING_COOLDOWN, 0, &error), INVALID);
  CHECK(strstr(error.message, "cooldown must be"));
}

static void an_outcome_needs_an_attempt(void) {
  prepare();
  IS(ritenta_run_record(&run, &policy, &refused, 0, &step), ORDER);
  OK(ritenta_run_next(&run, &policy, 0, &step));
  OK(ritenta_run_next(&run, &policy, 0, &step));
  CHECK(step.number == 1);
  OK(ritenta_run_record(&run, &policy, &refused, 0, &step));
  IS(ritenta_run_record(&run, &policy, &refused, 0, &step), ORDER);
}

static void a_small_buffer_gets_the_length_and_no_text(void) {
  prepare();
  char small[3] = "..";
  IS(ritenta_policy_to_json(&policy, small, 2, &length), CAPACITY);
  CHECK(length == 2 && strcmp(small, "..") == 0);
  OK(ritenta_policy_to_json(&policy, small, 3, &length));
  CHECK(strcmp(small, "{}") == 0);
}

int main(void) {
  static ritenta_policy zeroed;
  TEST(is_refused_in_place_of_every_opaque_struct(NULL, RITENTA_ERROR_NULL));
  TEST(is_refused_in_place_of_every_opaque_struct(&zeroed, RITENTA_ERROR_UNINITIALIZED));
  TEST(every_other_null_is_refused());
  TEST(one_struct_does_not_pass_for_another());
  TEST(bad_numbers_and_text_are_refused());
  TEST(zero_is_neither_a_default_nor_for_ever());
  TEST(an_outcome_needs_an_attempt());
  TEST(a_small_buffer_gets_the_length_and_no_text());
  return finish();
}
