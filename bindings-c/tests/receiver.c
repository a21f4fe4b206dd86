// The rules of an idempotency record.
#include <ritenta.h>

#include "check.h"

static const ritenta_fingerprint payload = {{1}};
static const ritenta_owner mine = {{1}}, theirs = {{2}};

static ritenta_terms terms_with(uint32_t setting, uint64_t value) {
  ritenta_terms terms;
  OK(ritenta_terms_init(&terms));
  OK(ritenta_terms_set(&terms, RITENTA_SETTING_LEASE, 10, NULL));
  OK(ritenta_terms_set(&terms, setting, value, NULL));
  return terms;
}

static ritenta_claim ask(const ritenta_record *stored, const ritenta_terms *terms, uint64_t now) {
  ritenta_claim claim;
  OK(ritenta_record_claim(stored, terms, &payload, stored ? &theirs : &mine, now, &claim));
  return claim;
}

static void a_holder_completes_until_another_takes_the_key_as_a_rerun(void) {
  const ritenta_terms terms = terms_with(RITENTA_SETTING_AT_MOST_ONCE, 0);
  ritenta_claim first = ask(NULL, &terms, 0), second = ask(&first.record, &terms, 20);
  CHECK(!first.rerun && second.action == RITENTA_CLAIM_RUN && second.rerun);
  CHECK(ritenta_record_complete(&second.record, &terms, &mine, 21) == RITENTA_ERROR_LEASE);
  OK(ritenta_record_complete(&first.record, &terms, &mine, 21));
  CHECK(ask(&first.record, &terms, 22).action == RITENTA_CLAIM_REPLAY);
}

static void a_lease_is_renewed_up_to_its_limit(void) {
  const ritenta_terms terms = terms_with(RITENTA_SETTING_RENEW_FOR, 15);
  ritenta_record stored = ask(NULL, &terms, 0).record;
  CHECK(ritenta_record_renew(&stored, &terms, &theirs, 0, 3) == RITENTA_ERROR_LEASE);
  CHECK(!ritenta_record_renew(&stored, &terms, &mine, 0, 3) && stored.lease_until == 13);
  CHECK(!ritenta_record_renew(&stored, &terms, &mine, 0, 9) && stored.lease_until == 15);
  CHECK(ritenta_record_renew(&stored, &terms, &mine, 0, 12) == RITENTA_ERROR_LEASE);
}

static void by_default_work_that_began_never_runs_again(void) {
  ritenta_terms terms = terms_with(RITENTA_SETTING_RETENTION, 100);
  ritenta_record stored = ask(NULL, &terms, 0).record;
  CHECK(ask(&stored, &terms, 9).action == RITENTA_CLAIM_IN_PROGRESS);
  CHECK(ask(&stored, &terms, 1000).action == RITENTA_CLAIM_OUTCOME_UNKNOWN);
  OK(ritenta_record_abandon(&stored, &terms, &mine, 2));
  CHECK(ask(&stored, &terms, 2).action == RITENTA_CLAIM_OUTCOME_UNKNOWN);
  CHECK(!ritenta_releases_key(&terms, 503));
  CHECK(ritenta_terms_set(&terms, RITENTA_SETTING_AT_MOST_ONCE, 2, NULL) == RITENTA_ERROR_NUMBER);
}

static void repeatable_work_that_fails_is_followed_by_a_rerun(void) {
  const ritenta_terms terms = terms_with(RITENTA_SETTING_AT_MOST_ONCE, 0);
  ritenta_record stored = ask(NULL, &terms, 0).record;
  OK(ritenta_record_fail(&stored, &terms, &mine, 2));
  CHECK(ask(&stored, &terms, 2).rerun && ritenta_releases_key(&terms, 503));
}

int main(void) {
  TEST(a_holder_completes_until_another_takes_the_key_as_a_rerun());
  TEST(a_lease_is_renewed_up_to_its_limit());
  TEST(by_default_work_that_began_never_runs_again());
  TEST(repeatable_work_that_fails_is_followed_by_a_rerun());
  return finish();
}
