// Ritenta decides whether and when to retry. SPDX-License-Identifier: MIT OR Apache-2.0
// Written by `cargo xtask generate` from bindings-c/src. Do not edit.
//
// - You own every struct. None holds a pointer or needs freeing, and each may be copied.
// - Times and durations are microseconds. `now` reads any one monotonic clock, and `unix_now` counts from 1970.
// - A function returns RITENTA_OK (0), or a status that ritenta_status_text explains. A call that fails changes
//   no run, builder or shared object.
// - Text comes in as a pointer and a length. It goes out into `buffer` with a NUL after it, and `length` gets its
//   length without the NUL. If they do not fit in `capacity`, the status is RITENTA_ERROR_CAPACITY.
// - `error` may be NULL, and so may a pointer whose length is 0. Any other NULL is RITENTA_ERROR_NULL unless the
//   function says otherwise. The pointers of one call must not overlap.
// - Later versions may add kinds, reasons and statuses. Sizes and numbers never change.
// - With libritenta_bare, define RITENTA_BARE: that build has no JSON, clock, sleep or random seed.

#ifndef RITENTA_H
#define RITENTA_H

#include <stddef.h>
#include <stdint.h>

#ifndef RITENTA_BARE
#define RITENTA_HOSTED
#endif

// Calls, the first included. Only `"unlimited"` lifts the limit. The default rises to the largest class limit. Default: 5.
#define RITENTA_OPTION_MAX_ATTEMPTS 1

// How the wait grows: by `multiplier`, by `initialDelay` each time, or not at all. Default: exponential.
#define RITENTA_OPTION_BACKOFF 2

// The first wait. Zero stays zero. Default: 500ms.
#define RITENTA_OPTION_INITIAL_DELAY 3

// The growth of exponential backoff, kept to six decimal places. Default: 2.
#define RITENTA_OPTION_MULTIPLIER 4

// The cap on a wait, jitter included. It never shortens a server's wait. The default rises to 16 times `initialDelay`, and does not apply to `delays`. Default: 60s.
#define RITENTA_OPTION_MAX_DELAY 5

// Up to 16 waits, used as written; the last repeats. `maxAttempts` then defaults to one more than their number, and `jitter` to `"none"`.
#define RITENTA_OPTION_DELAYS 6

// How waits are spread, so that clients do not return together. Default: equal.
#define RITENTA_OPTION_JITTER 7

// The limit on the whole run, attempts included.
#define RITENTA_OPTION_DEADLINE 8

// The limit on one attempt, cut to what is left of `deadline`.
#define RITENTA_OPTION_ATTEMPT_TIMEOUT 9

// The longest server wait that is obeyed, inclusive. A longer one stops the run and is reported. Default: 120s.
#define RITENTA_OPTION_MAX_RETRY_AFTER 10

// How long the server remembers an idempotency key. No attempt starts after it.
#define RITENTA_OPTION_KEY_LIFETIME 11

// What a run does when a breaker or a budget refuses it. With `"wait"` it waits for them, within `deadline`, and uses no attempt. That suits batch work. Default: stop.
#define RITENTA_OPTION_WHEN_REFUSED 13

// An attempt that lasted this long before it failed was a healthy session, so the attempts, the schedule and `deadline` start again. `deadline` then limits only when an attempt may start.
#define RITENTA_OPTION_RESET_AFTER 14

// The longest silence in a stream after its first content. Without it, `attemptTimeout` applies.
#define RITENTA_OPTION_IDLE_TIMEOUT 15

// RITENTA_KIND_*: What a failure says about the call's effect.
#define RITENTA_KIND_REFUSED 1

#define RITENTA_KIND_THROTTLED 2

#define RITENTA_KIND_UNKNOWN 3

#define RITENTA_KIND_QUOTA 4

#define RITENTA_KIND_PERMANENT 5

// RITENTA_REASON_*: Why a run stopped.
#define RITENTA_REASON_CANCELLED 1

#define RITENTA_REASON_PERMANENT 2

#define RITENTA_REASON_QUOTA 3

#define RITENTA_REASON_UNSAFE 4

#define RITENTA_REASON_ATTEMPTS 5

#define RITENTA_REASON_RETRY_AFTER 6

#define RITENTA_REASON_DEADLINE 7

#define RITENTA_REASON_EXPIRED 8

#define RITENTA_REASON_NESTED 9

#define RITENTA_REASON_BREAKER 10

#define RITENTA_REASON_BUDGET 11

#define RITENTA_REASON_INTERRUPTED 12

// RITENTA_SOURCE_*: Who set a wait.
#define RITENTA_SOURCE_BACKOFF 1

#define RITENTA_SOURCE_SERVER 2

#define RITENTA_SOURCE_PACER 3

#define RITENTA_SOURCE_BREAKER 4

#define RITENTA_SOURCE_BUDGET 5

#define RITENTA_SOURCE_TARGETS 6

// RITENTA_BREAKER_*: Whether a breaker lets calls through.
#define RITENTA_BREAKER_CLOSED 1

#define RITENTA_BREAKER_OPEN 2

#define RITENTA_BREAKER_HALF_OPEN 3

// RITENTA_DOMAIN_*: Whose error code it is.
#define RITENTA_DOMAIN_SYSTEM 1

#define RITENTA_DOMAIN_CURL 2

#define RITENTA_DOMAIN_GRPC 3

#define RITENTA_DOMAIN_POSTGRES 4

#define RITENTA_DOMAIN_MYSQL 5

#define RITENTA_DOMAIN_SQLITE 6

#define RITENTA_DOMAIN_PRISMA 7

// Stands for a duration or a bound that is absent. Zero is always a real zero.
#define RITENTA_NONE 18446744073709551615ull

#if defined(RITENTA_HOSTED)
// Room for any saved run and its NUL.
#define RITENTA_SAVED_CAPACITY 4097
#endif

// Terms: how long the work may take before another worker can have the key. Default: 60 s.
#define RITENTA_SETTING_LEASE 401

// Terms: how long a result is kept. Default: 24 h.
#define RITENTA_SETTING_RETENTION 402

// Terms: how long after its claim ritenta_record_renew may extend a lease. Default: it may not.
#define RITENTA_SETTING_RENEW_FOR 403

// Terms: 1 if a key whose work began and was not recorded must never run again. Default: 0.
#define RITENTA_SETTING_AT_MOST_ONCE 404

// Store the claim's record, then do the work.
#define RITENTA_CLAIM_RUN 1

// Answer with the stored result.
#define RITENTA_CLAIM_REPLAY 2

// Another worker holds the key.
#define RITENTA_CLAIM_IN_PROGRESS 3

// The key belongs to a different request.
#define RITENTA_CLAIM_MISMATCH 4

// The work began and was not recorded, and must not run again. Only at-most-once terms give this: under others
// such a key stays in progress. Deleting the record frees it.
#define RITENTA_CLAIM_OUTCOME_UNKNOWN 5

// Room for any idempotency key and its NUL.
#define RITENTA_KEY_CAPACITY 256

// The most of an error body that is worth reading. A longer one is ignored.
#define RITENTA_BODY_LIMIT 65536

// Make the call, then record its outcome.
#define RITENTA_ACTION_ATTEMPT 1

// Sleep, then ask again.
#define RITENTA_ACTION_WAIT 2

// Give up.
#define RITENTA_ACTION_STOP 3

// The operation succeeded.
#define RITENTA_ACTION_DONE 4

// The `kind` of an outcome that is no failure.
#define RITENTA_OUTCOME_SUCCESS 256

// The caller gave up. This may be recorded at any point of a run.
#define RITENTA_OUTCOME_CANCELLED 257

// Budget: what a success earns, in millionths of a token. Default: 100000.
#define RITENTA_SETTING_RATIO 101

// Budget: how many tokens it holds. Default: 10.
#define RITENTA_SETTING_RESERVE 102

// Budget: how long it takes to fill with no successes. Default: 2 minutes.
#define RITENTA_SETTING_REFILL 103

// Breaker: how many failures in a row open it. Default: 5.
#define RITENTA_SETTING_THRESHOLD 201

// Breaker: how long it stays open before a probe. Default: 30 s.
#define RITENTA_SETTING_COOLDOWN 202

// Breaker: how long a probe may stay unanswered. Default: 30 s.
#define RITENTA_SETTING_PROBE_TIMEOUT 203

// Pacer: the longest interval that it learns. Default: 1 minute.
#define RITENTA_SETTING_MAX_INTERVAL 301

// Pacer: how long it keeps a rate that is not needed. Default: 5 minutes.
#define RITENTA_SETTING_FORGET_AFTER 302

// RITENTA_OK, or one of RITENTA_ERROR_*.
typedef uint32_t ritenta_status;

// The rules of a run. It never changes once built, so threads may share it.
typedef struct ritenta_policy {
  uint64_t opaque[384];
} ritenta_policy;

// Why a call failed, in UTF-8 with a NUL at its end. It is written only when the call fails.
typedef struct ritenta_error {
  char message[512];
} ritenta_error;

// One operation under a policy. Pass the same policy to each of its calls.
typedef struct ritenta_run {
  uint64_t opaque[32];
} ritenta_run;

// How long a claim and a result last.
typedef struct ritenta_terms {
  uint64_t opaque[8];
} ritenta_terms;

// The SHA-256 of what a request asks for.
typedef struct ritenta_fingerprint {
  uint8_t bytes[32];
} ritenta_fingerprint;

// Random bytes that tell one claim from every other.
typedef struct ritenta_owner {
  uint8_t bytes[16];
} ritenta_owner;

// What your store keeps for one key, beside the result. Its times are on a clock that all workers share.
typedef struct ritenta_record {
  // The request that first used the key.
  struct ritenta_fingerprint fingerprint;
  // The latest claim.
  struct ritenta_owner owner;
  // When that claim lapses, or RITENTA_NONE once the work is completed. Store it as it is: under
  // at-most-once terms it lies past `expires_at`.
  uint64_t lease_until;
  // From this time on the record counts as absent, and may be purged.
  uint64_t expires_at;
} ritenta_record;

// What to do with a request.
typedef struct ritenta_claim {
  // One of RITENTA_CLAIM_*.
  uint32_t action;
  // In progress: when to ask again. Otherwise RITENTA_NONE.
  uint64_t retry_after;
  // Run: the record to store, but only if the stored one is still the one that you read.
  struct ritenta_record record;
  // Run: 1 if an earlier worker held the key, and may have done some of the work. Otherwise 0.
  uint64_t rerun;
  uint64_t reserved[3];
} ritenta_claim;

// Collects the options of a policy. A refused value leaves it as it was.
typedef struct ritenta_builder {
  uint64_t opaque[384];
} ritenta_builder;

// The extremes of a run in which every attempt fails. Each is RITENTA_NONE where the policy sets no bound.
typedef struct ritenta_bounds {
  uint64_t attempts;
  // The least and the most that backoff waits in all.
  uint64_t min_wait;
  uint64_t max_wait;
  // The longest run, with the slowest attempts and the longest server waits that it obeys.
  uint64_t max_elapsed;
  uint64_t reserved[4];
} ritenta_bounds;

// Reads an HTTP reply piece by piece: the status, each header, then the body of a failure. It keeps no text.
typedef struct ritenta_reply {
  uint64_t opaque[64];
} ritenta_reply;

// How an attempt ended.
typedef struct ritenta_outcome {
  // One of RITENTA_OUTCOME_*, or of RITENTA_KIND_* for a failure.
  uint32_t kind;
  // The wait that the server asked for, or RITENTA_NONE.
  uint64_t retry_after;
  // One of the policy's classes, or an empty text for the class named after the kind.
  const char *class_name;
  size_t class_length;
} ritenta_outcome;

// What to do now. A field that belongs to another action is 0, or RITENTA_NONE if it is a duration.
typedef struct ritenta_step {
  // One of RITENTA_ACTION_*.
  uint32_t action;
  // Attempt: 1 for the first call.
  uint32_t number;
  // Wait: one of RITENTA_SOURCE_*.
  uint32_t source;
  // Stop: one of RITENTA_REASON_*.
  uint32_t reason;
  // Attempt: how long the call may take, or RITENTA_NONE.
  uint64_t timeout;
  // Wait: how long to sleep.
  uint64_t delay;
  // Stop: when to come back, or RITENTA_NONE.
  uint64_t retry_after;
  uint64_t reserved[3];
} ritenta_step;

// Holds retries to a share of successes.
typedef struct ritenta_budget {
  uint64_t opaque[16];
} ritenta_budget;

// Refuses calls during an outage.
typedef struct ritenta_breaker {
  uint64_t opaque[16];
} ritenta_breaker;

// Spaces calls under a rate limit that it learns.
typedef struct ritenta_pacer {
  uint64_t opaque[48];
} ritenta_pacer;

// The shared objects that a run uses. Any may be NULL. They do not lock: threads need a mutex around each call
// that touches one. All their runs must read the same clock.
typedef struct ritenta_shared {
  struct ritenta_budget *budget;
  struct ritenta_breaker *breaker;
  struct ritenta_pacer *pacer;
} ritenta_shared;

// A run's state at its last reading of the clock.
typedef struct ritenta_report {
  // One of RITENTA_REASON_*, or 0 unless the run has stopped.
  uint32_t reason;
  // The last failure's RITENTA_KIND_*, or 0 if there was none.
  uint32_t kind;
  // The calls made so far.
  uint64_t attempts;
  uint64_t elapsed;
  // When to come back, or RITENTA_NONE.
  uint64_t retry_after;
  uint64_t reserved[4];
} ritenta_report;

// A budget's state, for metrics.
typedef struct ritenta_budget_state {
  // How many retries it can pay for.
  uint64_t tokens;
  // When time alone will pay for a retry, or RITENTA_NONE if it can now.
  uint64_t retry_after;
  uint64_t reserved[4];
} ritenta_budget_state;

// A breaker's state. It changes at most once in each call of a run, so reading it after each shows every change.
typedef struct ritenta_breaker_state {
  // One of RITENTA_BREAKER_*.
  uint32_t state;
  // The failures since the last success.
  uint32_t failures;
  // How long it will refuse calls at most, or RITENTA_NONE if it does not.
  uint64_t retry_after;
  uint64_t reserved[4];
} ritenta_breaker_state;

// A pacer's state, for metrics.
typedef struct ritenta_pacer_state {
  // The time between attempts, or RITENTA_NONE while it does nothing.
  uint64_t interval;
  // How many runs wait for their turn.
  uint64_t waiting;
  // What is left of the server's wait, or RITENTA_NONE.
  uint64_t retry_after;
  uint64_t reserved[4];
} ritenta_pacer_state;

#define RITENTA_OK 0

#define RITENTA_ERROR_NULL 1

#define RITENTA_ERROR_UNINITIALIZED 2

#define RITENTA_ERROR_NUMBER 3

#define RITENTA_ERROR_TEXT 4

#define RITENTA_ERROR_INVALID 5

#define RITENTA_ERROR_ORDER 6

#define RITENTA_ERROR_CAPACITY 7

#define RITENTA_ERROR_UNLISTED 8

#define RITENTA_ERROR_LEASE 9

#define RITENTA_ERROR_RANDOM 10

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version, such as "0.1.0".
const char *ritenta_version(void);

#if defined(RITENTA_HOSTED)
// Reads a policy document of up to 64 KiB.
ritenta_status ritenta_policy_from_json(struct ritenta_policy *policy,
                                        const char *json,
                                        size_t length,
                                        struct ritenta_error *error);
#endif

#if defined(RITENTA_HOSTED)
// Writes the options that were given, as a policy document.
ritenta_status ritenta_policy_to_json(const struct ritenta_policy *policy,
                                      char *buffer,
                                      size_t capacity,
                                      size_t *length);
#endif

#if defined(RITENTA_HOSTED)
// Writes the run as text for ritenta_run_resume, with its idempotency key unless that is empty.
ritenta_status ritenta_run_save(const struct ritenta_run *run,
                                const struct ritenta_policy *policy,
                                const char *key,
                                size_t key_length,
                                uint64_t now,
                                uint64_t unix_now,
                                char *buffer,
                                size_t capacity,
                                size_t *length,
                                struct ritenta_error *error);
#endif

#if defined(RITENTA_HOSTED)
// Prepares a run from one that was saved, in any process or language. The time away counts. `key` gets its
// idempotency key, which is empty if it had none.
ritenta_status ritenta_run_resume(struct ritenta_run *run,
                                  const struct ritenta_policy *policy,
                                  const char *saved,
                                  size_t saved_length,
                                  uint64_t now,
                                  uint64_t unix_now,
                                  char *key,
                                  size_t capacity,
                                  size_t *key_length,
                                  struct ritenta_error *error);
#endif

// Prepares the default terms.
ritenta_status ritenta_terms_init(struct ritenta_terms *terms);

// Changes one of the settings of terms, such as RITENTA_SETTING_LEASE.
ritenta_status ritenta_terms_set(struct ritenta_terms *terms,
                                 uint32_t setting,
                                 uint64_t value,
                                 struct ritenta_error *error);

// Decides on a request. `stored` is the record under its key, or NULL if there is none.
ritenta_status ritenta_record_claim(const struct ritenta_record *stored,
                                    const struct ritenta_terms *terms,
                                    const struct ritenta_fingerprint *fingerprint,
                                    const struct ritenta_owner *owner,
                                    uint64_t now,
                                    struct ritenta_claim *claim);

// Turns the stored record into the one to store with the result. RITENTA_ERROR_LEASE means that another worker has
// taken the key: roll the work back. This header makes ritenta_record_complete another name for it.
ritenta_status ritenta_record_finish(struct ritenta_record *stored,
                                     const struct ritenta_terms *terms,
                                     const struct ritenta_owner *owner,
                                     uint64_t now);

// What a program built with the header of 0.1.0 calls. As that header promises, it also refuses a lapsed lease.
ritenta_status ritenta_record_complete(struct ritenta_record *stored,
                                       const struct ritenta_terms *terms,
                                       const struct ritenta_owner *owner,
                                       uint64_t now);

// Extends the lease of the stored record, which was claimed at `claimed_at`. Call it three times in each lease.
// RITENTA_ERROR_LEASE means that the key is lost, or that the lease already reaches RITENTA_SETTING_RENEW_FOR.
ritenta_status ritenta_record_renew(struct ritenta_record *stored,
                                    const struct ritenta_terms *terms,
                                    const struct ritenta_owner *owner,
                                    uint64_t claimed_at,
                                    uint64_t now);

// Turns the stored record into the one to store when the work has ended with no result and may have had an effect.
// Under at-most-once terms its outcome is then unknown. Under others it stays held until its lease ends.
ritenta_status ritenta_record_abandon(struct ritenta_record *stored,
                                      const struct ritenta_terms *terms,
                                      const struct ritenta_owner *owner,
                                      uint64_t now);

// RITENTA_OK if this owner may release the key by deleting the record, and otherwise RITENTA_ERROR_LEASE.
ritenta_status ritenta_record_release(const struct ritenta_record *stored, const struct ritenta_owner *owner);

// 1 if a reply with this status says that nothing was done, so that its key is released. Otherwise 0.
uint32_t ritenta_releases_key(uint32_t http_status);

// Writes the key in the value of an Idempotency-Key header. Quoted and bare keys are the same key.
ritenta_status ritenta_parse_key(const char *header,
                                 size_t header_length,
                                 char *buffer,
                                 size_t capacity,
                                 size_t *length,
                                 struct ritenta_error *error);

// The name of one of RITENTA_KIND_*, such as "throttled". Names are static, and empty for any other number.
const char *ritenta_kind_name(uint32_t kind);

// The name of one of RITENTA_REASON_*.
const char *ritenta_reason_name(uint32_t reason);

// The name of one of RITENTA_SOURCE_*.
const char *ritenta_source_name(uint32_t source);

// The name of one of RITENTA_BREAKER_*.
const char *ritenta_breaker_state_name(uint32_t state);

#if defined(RITENTA_HOSTED)
// Reads a monotonic clock, for `now`.
uint64_t ritenta_now(void);
#endif

#if defined(RITENTA_HOSTED)
// Reads the wall clock, for `unix_now`.
uint64_t ritenta_unix_now(void);
#endif

#if defined(RITENTA_HOSTED)
// Sleeps for at least this long. Signals do not cut it short.
void ritenta_sleep(uint64_t delay);
#endif

#if defined(RITENTA_HOSTED)
// Takes a seed from the system's random source.
ritenta_status ritenta_random_seed(uint64_t *seed);
#endif

// Starts from the defaults.
ritenta_status ritenta_builder_init(struct ritenta_builder *builder);

// Sets one of RITENTA_OPTION_* to a count, a whole multiplier or a duration.
ritenta_status ritenta_builder_set(struct ritenta_builder *builder,
                                   uint32_t option,
                                   uint64_t value,
                                   struct ritenta_error *error);

// Sets an option from text, such as "unlimited", "1.5", "2m30s" or "+30%".
ritenta_status ritenta_builder_set_text(struct ritenta_builder *builder,
                                        uint32_t option,
                                        const char *value,
                                        size_t length,
                                        struct ritenta_error *error);

// Sets RITENTA_OPTION_DELAYS to a list of durations.
ritenta_status ritenta_builder_set_list(struct ritenta_builder *builder,
                                        uint32_t option,
                                        const uint64_t *values,
                                        size_t count,
                                        struct ritenta_error *error);

// ritenta_builder_set for one class of failures, which is added if it is new.
ritenta_status ritenta_builder_class_set(struct ritenta_builder *builder,
                                         const char *name,
                                         size_t name_length,
                                         uint32_t option,
                                         uint64_t value,
                                         struct ritenta_error *error);

// ritenta_builder_set_text for one class.
ritenta_status ritenta_builder_class_set_text(struct ritenta_builder *builder,
                                              const char *name,
                                              size_t name_length,
                                              uint32_t option,
                                              const char *value,
                                              size_t length,
                                              struct ritenta_error *error);

// ritenta_builder_set_list for one class.
ritenta_status ritenta_builder_class_set_list(struct ritenta_builder *builder,
                                              const char *name,
                                              size_t name_length,
                                              uint32_t option,
                                              const uint64_t *values,
                                              size_t count,
                                              struct ritenta_error *error);

// Checks the options together and fills in the defaults.
ritenta_status ritenta_builder_build(const struct ritenta_builder *builder,
                                     struct ritenta_policy *policy,
                                     struct ritenta_error *error);

// Builds the policy with the shortest delays whose last attempt starts after `outage`, whatever its jitter draws.
ritenta_status ritenta_builder_covering(const struct ritenta_builder *builder,
                                        uint64_t outage,
                                        struct ritenta_policy *policy,
                                        struct ritenta_error *error);

// The first `capacity` waits of a run in which every attempt fails. `count` gets how many were written.
ritenta_status ritenta_policy_schedule(const struct ritenta_policy *policy,
                                       uint64_t seed,
                                       uint64_t *waits,
                                       size_t capacity,
                                       size_t *count);

// Works out the bounds, without sampling.
ritenta_status ritenta_policy_bounds(const struct ritenta_policy *policy, struct ritenta_bounds *bounds);

// Starts on a reply with this status. Give 0 if a status line will supply it.
ritenta_status ritenta_reply_init(struct ritenta_reply *reply, uint32_t http_status);

// Reads one header. One that is unknown or malformed is ignored.
ritenta_status ritenta_reply_header(struct ritenta_reply *reply,
                                    const char *name,
                                    size_t name_length,
                                    const char *value,
                                    size_t value_length);

// Reads one raw line, as CURLOPT_HEADERFUNCTION delivers them. A status line starts a new reply.
ritenta_status ritenta_reply_header_line(struct ritenta_reply *reply, const char *line, size_t length);

#if defined(RITENTA_HOSTED)
// Reads the whole body, after the headers. One that is cut off, too long, too deep or not JSON adds nothing.
ritenta_status ritenta_reply_body(struct ritenta_reply *reply, const char *body, size_t length);
#endif

// The outcome that this reply is: a success if its status is below 400. `unix_now` measures a date only when
// the reply has no Date header.
ritenta_status ritenta_reply_outcome(const struct ritenta_reply *reply,
                                     uint64_t unix_now,
                                     struct ritenta_outcome *outcome);

// ritenta_reply_outcome for a libcurl transfer, given its CURLcode, CURLINFO_REQUEST_SIZE and
// CURLINFO_REDIRECT_COUNT. ritenta_curl.h calls this for you.
ritenta_status ritenta_reply_curl_outcome(const struct ritenta_reply *reply,
                                          uint32_t code,
                                          uint64_t request_size,
                                          uint64_t redirects,
                                          uint64_t unix_now,
                                          struct ritenta_outcome *outcome);

// The failure that a code of one of RITENTA_DOMAIN_* is, such as "ECONNRESET" or "40P01". A code that is not
// listed gives RITENTA_ERROR_UNLISTED, and an outcome of kind RITENTA_KIND_UNKNOWN.
ritenta_status ritenta_classify_code(uint32_t domain, const char *code, size_t length, struct ritenta_outcome *outcome);

// ritenta_classify_code for a code that is a number, as those of libcurl, gRPC, MySQL and SQLite are.
ritenta_status ritenta_classify_number(uint32_t domain, uint32_t code, struct ritenta_outcome *outcome);

// Writes 1 if a request may be sent again after a lost reply, by its method or because it has an
// Idempotency-Key header, and otherwise 0.
ritenta_status ritenta_is_idempotent(const char *method, size_t length, uint32_t has_key, uint32_t *idempotent);

// Prepares a run of an idempotent operation. Its time starts at the first `now` that it is given.
ritenta_status ritenta_run_init(struct ritenta_run *run, uint64_t seed);

// Replaces the seed. It is first read when a failure is recorded, so finding one can wait until then.
ritenta_status ritenta_run_set_seed(struct ritenta_run *run, uint64_t seed);

// With 0, the call is not repeated after a failure of kind RITENTA_KIND_UNKNOWN.
ritenta_status ritenta_run_set_idempotent(struct ritenta_run *run, uint32_t idempotent);

// Says what to do now. Asked again during an attempt, it gives that attempt again.
ritenta_status ritenta_run_next(struct ritenta_run *run,
                                const struct ritenta_policy *policy,
                                uint64_t now,
                                struct ritenta_step *step);

// ritenta_run_next for a run that uses shared objects. Pass the same ones to every call.
ritenta_status ritenta_run_next_with(struct ritenta_run *run,
                                     const struct ritenta_policy *policy,
                                     const struct ritenta_shared *shared,
                                     uint64_t now,
                                     struct ritenta_step *step);

// Records how the attempt ended. `step` gets what follows: the whole wait (even of zero), a stop, or done.
ritenta_status ritenta_run_record(struct ritenta_run *run,
                                  const struct ritenta_policy *policy,
                                  const struct ritenta_outcome *outcome,
                                  uint64_t now,
                                  struct ritenta_step *step);

// ritenta_run_record for a run that uses shared objects. Record RITENTA_OUTCOME_CANCELLED before abandoning
// such a run: that gives back at once what it holds, which otherwise comes back with time.
ritenta_status ritenta_run_record_with(struct ritenta_run *run,
                                       const struct ritenta_policy *policy,
                                       const struct ritenta_shared *shared,
                                       const struct ritenta_outcome *outcome,
                                       uint64_t now,
                                       struct ritenta_step *step);

// Says that the last wait was slept in full. It then counts even if the clock did not move.
ritenta_status ritenta_run_slept(struct ritenta_run *run, uint64_t now);

// Reads the run's state.
ritenta_status ritenta_run_report(const struct ritenta_run *run, struct ritenta_report *report);

// Prepares a full budget with the default settings.
ritenta_status ritenta_budget_init(struct ritenta_budget *budget);

// Changes one of a budget's RITENTA_SETTING_*.
ritenta_status ritenta_budget_set(struct ritenta_budget *budget,
                                  uint32_t setting,
                                  uint64_t value,
                                  struct ritenta_error *error);

// Reads a budget's state.
ritenta_status ritenta_budget_read(const struct ritenta_budget *budget,
                                   uint64_t now,
                                   struct ritenta_budget_state *state);

// Prepares a closed breaker with the default settings.
ritenta_status ritenta_breaker_init(struct ritenta_breaker *breaker);

// Changes one of a breaker's RITENTA_SETTING_*.
ritenta_status ritenta_breaker_set(struct ritenta_breaker *breaker,
                                   uint32_t setting,
                                   uint64_t value,
                                   struct ritenta_error *error);

// Reads a breaker's state.
ritenta_status ritenta_breaker_read(const struct ritenta_breaker *breaker,
                                    uint64_t now,
                                    struct ritenta_breaker_state *state);

// Prepares an idle pacer with the default settings.
ritenta_status ritenta_pacer_init(struct ritenta_pacer *pacer);

// Changes one of a pacer's RITENTA_SETTING_*.
ritenta_status ritenta_pacer_set(struct ritenta_pacer *pacer,
                                 uint32_t setting,
                                 uint64_t value,
                                 struct ritenta_error *error);

// Reads a pacer's state.
ritenta_status ritenta_pacer_read(const struct ritenta_pacer *pacer, uint64_t now, struct ritenta_pacer_state *state);

// What a status means. The text is static and never NULL.
const char *ritenta_status_text(ritenta_status status);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* RITENTA_H */

// A program that is built with this header may complete a record until another worker takes its key.
#define ritenta_record_complete ritenta_record_finish
