// Ritenta decides whether and when to retry. SPDX-License-Identifier: MIT OR Apache-2.0
// Written by `cargo xtask generate` from bindings-c/src. Do not edit.
//
// - You own every struct, and none needs freeing. An opaque one holds no pointer, and may be copied.
// - Times and durations are microseconds. `now` reads any one monotonic clock, and `unix_now` counts from 1970.
// - A function returns RITENTA_OK (0), or a status that ritenta_status_text explains. One that fails changes
//   no run, call, builder or shared object.
// - Text comes in as a pointer and a length. It goes out into `buffer` with a NUL after it, and `length` gets its
//   length without the NUL. If they do not fit in `capacity`, the status is RITENTA_ERROR_CAPACITY.
// - `error` may be NULL, and so may a pointer whose length is 0. Any other NULL is RITENTA_ERROR_NULL unless the
//   function says otherwise. The pointers of one call must not overlap.
// - Later versions may add kinds, reasons and statuses. Numbers never change, and sizes only with the soname.
// - With libritenta_bare, define RITENTA_BARE: that build has no JSON, scanner, clock, sleep or random seed.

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

#define RITENTA_SOURCE_BATCH 7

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

// RITENTA_MOMENT_*: What a call notifies its driver of.
#define RITENTA_MOMENT_RETRY 1

#define RITENTA_MOMENT_GIVE_UP 2

#define RITENTA_MOMENT_RECOVERY 3

#define RITENTA_MOMENT_SUCCESS 4

#define RITENTA_MOMENT_WAIT 5

// RITENTA_IDEMPOTENCE_*: Whether a call can be repeated. By key, only on one target.
#define RITENTA_IDEMPOTENCE_NO 1

#define RITENTA_IDEMPOTENCE_BY_KEY 2

#define RITENTA_IDEMPOTENCE_YES 3

// RITENTA_SIGNAL_*: How far a stream has come. Preamble is all that precedes its content.
#define RITENTA_SIGNAL_PREAMBLE 1

#define RITENTA_SIGNAL_CONTENT 2

#define RITENTA_SIGNAL_ERROR 3

#define RITENTA_SIGNAL_END 4

// Stands for a duration or a bound that is absent. Zero is always a real zero.
#define RITENTA_NONE 18446744073709551615ull

#if defined(RITENTA_HOSTED)
// Room for any saved run and its NUL.
#define RITENTA_SAVED_CAPACITY 4097
#endif

// Terms: how long a claim lasts without a renewal, and so how soon a worker's death is noticed. Default: 15 s.
#define RITENTA_SETTING_LEASE 401

// Terms: how long a result is kept. Default: 24 h.
#define RITENTA_SETTING_RETENTION 402

// Terms: how long after its claim ritenta_record_renew may extend a lease. Default: without end.
#define RITENTA_SETTING_RENEW_FOR 403

// Terms: 1 if a key whose work began and was not recorded must never run again by itself. Default: 1.
#define RITENTA_SETTING_AT_MOST_ONCE 404

// Store the claim's record, then do the work.
#define RITENTA_CLAIM_RUN 1

// Answer with the stored result.
#define RITENTA_CLAIM_REPLAY 2

// Another worker holds the key.
#define RITENTA_CLAIM_IN_PROGRESS 3

// The key belongs to a different request.
#define RITENTA_CLAIM_MISMATCH 4

// The work began and was not recorded, and must not run again. Completing or deleting the record settles it.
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

// Breaker: how many failures in a row open it. By default it goes by the recent rate of failures.
#define RITENTA_SETTING_THRESHOLD 201

// Breaker: how long it stays open before a probe. Default: 30 s.
#define RITENTA_SETTING_COOLDOWN 202

// Breaker: how long a probe may stay unanswered. Default: 30 s.
#define RITENTA_SETTING_PROBE_TIMEOUT 203

// Pacer: the longest interval that it learns. Default: 1 minute.
#define RITENTA_SETTING_MAX_INTERVAL 301

// Pacer: how long it keeps a rate that is not needed. Default: 5 minutes.
#define RITENTA_SETTING_FORGET_AFTER 302

// Wait for an attempt in flight to end. Handle RITENTA_EVENT_SLEPT if `delay` passes first.
#define RITENTA_ACTION_AWAIT 5

// Abort this attempt, and poll on.
#define RITENTA_ACTION_ABORT 6

// Log this moment if you like, and poll on.
#define RITENTA_ACTION_NOTIFY 7

// The line of this target's pacer has moved, and this call is not in it. Give RITENTA_EVENT_WOKEN to the call
// that has been in that line the longest, and poll on. If you do not, that call goes a little later by itself.
#define RITENTA_ACTION_WAKE 8

// Pass this attempt's stream on to its reader. When the stream ends, handle that as the attempt's end.
#define RITENTA_ACTION_DELIVER 9

// The attempt succeeded. For a stream that was delivered: it ended well, or its reader left.
#define RITENTA_EVENT_SUCCEEDED 1

// The attempt failed, or its stream did after it was delivered.
#define RITENTA_EVENT_FAILED 2

// The attempt's timeout passed, or a delivered stream's, and you have aborted it.
#define RITENTA_EVENT_TIMED_OUT 3

// The attempt worked, and its result is not yet the one that you are polling for.
#define RITENTA_EVENT_NOT_YET 4

// The attempt's stream gave its first content.
#define RITENTA_EVENT_CONTENT 5

// The `delay` of a wait or an await is over.
#define RITENTA_EVENT_SLEPT 6

// A wait in a pacer's line was cut short by another call's RITENTA_ACTION_WAKE.
#define RITENTA_EVENT_WOKEN 7

// The caller gave up. This may come at any point, and gives back all that the call holds.
#define RITENTA_EVENT_CANCELLED 8

// Hedger: how long an attempt runs before it is hedged. Default: the 95th percentile of recent attempts.
#define RITENTA_SETTING_AFTER 501

// Limits: how many attempts may be in flight at once. By default there is no such limit.
#define RITENTA_SETTING_CONCURRENCY 601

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
  uint64_t opaque[40];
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
  // When that claim lapses, or RITENTA_NONE once the work is completed.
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
  uint32_t rerun;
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
} ritenta_bounds;

// Reads an HTTP reply piece by piece: the status, each header, then the body of a failure. It keeps no text but the error's short name.
typedef struct ritenta_reply {
  uint64_t opaque[80];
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
  uint64_t opaque[64];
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
  // 1 if some attempt may have been carried out, and nothing has settled that since. Otherwise 0.
  uint32_t may_have_taken_effect;
} ritenta_report;

// A budget's state, for metrics.
typedef struct ritenta_budget_state {
  // How many retries it can pay for.
  uint64_t tokens;
  // When time alone will pay for a retry, or RITENTA_NONE if it can now.
  uint64_t retry_after;
} ritenta_budget_state;

// A breaker's state. It changes at most once in each call of a run, so reading it after each shows every change.
typedef struct ritenta_breaker_state {
  // One of RITENTA_BREAKER_*.
  uint32_t state;
  // The failures since the last success.
  uint32_t failures;
  // How long it will refuse calls at most, or RITENTA_NONE if it does not.
  uint64_t retry_after;
} ritenta_breaker_state;

// A pacer's state, for metrics.
typedef struct ritenta_pacer_state {
  // The time between attempts, or RITENTA_NONE while it does nothing.
  uint64_t interval;
  // How many runs wait for their turn.
  uint64_t waiting;
  // What is left of the server's wait, or RITENTA_NONE.
  uint64_t retry_after;
} ritenta_pacer_state;

// One operation, for an event loop. It does all that a ritenta_run does, and adds limits, targets, hedging and
// streams. At most two of its attempts are in flight at once.
//
// Poll it and carry out each action, until one says to wait, await or deliver. Then handle what happens next, and
// poll again. The call is over once it says stop or done. Cancel it before you abandon it, or the places that it
// holds under a concurrency limit are lost.
typedef struct ritenta_call {
  uint64_t opaque[320];
} ritenta_call;

// One part of a cost, such as 1200 of "tokens". An attempt costs one of "requests" unless a part says otherwise.
typedef struct ritenta_cost {
  const char *name;
  size_t name_length;
  uint64_t amount;
} ritenta_cost;

// The known limits of one pacer: those that you state, and those that replies report. Only a ritenta_call
// obeys them.
typedef struct ritenta_limits {
  uint64_t opaque[896];
} ritenta_limits;

// Gives a slow attempt a second one beside it, which is called a hedge. Keep one for each service.
typedef struct ritenta_hedger {
  uint64_t opaque[96];
} ritenta_hedger;

// A model, key or provider that can serve a call. Its own objects, which may be NULL, take the place of the
// context's for its attempts.
typedef struct ritenta_target {
  const char *name;
  size_t name_length;
  struct ritenta_breaker *breaker;
  struct ritenta_pacer *pacer;
  // The limits of its own pacer.
  struct ritenta_limits *limits;
} ritenta_target;

// Remembers which targets of a list are benched, which means set aside while they are down, throttled or spent.
// Keep one for each list.
typedef struct ritenta_bench {
  uint64_t opaque[768];
} ritenta_bench;

// What a call works with. Pass the same to each of its functions. All but the policy may be NULL. The objects do
// not lock: threads need a mutex around each function that is given them. All calls that share an object must
// read the same clock.
typedef struct ritenta_context {
  const struct ritenta_policy *policy;
  struct ritenta_budget *budget;
  struct ritenta_breaker *breaker;
  struct ritenta_pacer *pacer;
  // The pacer's limits. They need a pacer, and always the same one.
  struct ritenta_limits *limits;
  struct ritenta_hedger *hedger;
  // The targets in order of preference, and the bench that was prepared from this list.
  const struct ritenta_target *targets;
  size_t target_count;
  struct ritenta_bench *bench;
} ritenta_context;

// What to do now. A field that belongs to another action is 0, or RITENTA_NONE if it is a duration.
typedef struct ritenta_action {
  // One of RITENTA_ACTION_*. After an attempt has been started, poll on. After a wait, handle
  // RITENTA_EVENT_SLEPT.
  uint32_t action;
  // Attempt, abort, deliver and done: the attempt's number, which is 1 for the first.
  uint32_t attempt;
  // The index of a target: that of the attempt, of the line, or else of the call's last attempt.
  uint32_t target;
  // Notify: one of RITENTA_MOMENT_*.
  uint32_t moment;
  // Wait, and notify of a retry: one of RITENTA_SOURCE_*.
  uint32_t source;
  // Wait: 1 if the call is in the line of the target's pacer. It keeps its place from one wait to the next.
  uint32_t in_line;
  // Attempt: how long it may take. Deliver: how long the stream may stay silent. Either may be RITENTA_NONE.
  uint64_t timeout;
  // Wait, await, and notify of a retry or a wait: for how long, counted from the last event. An await may have
  // none, and so may the notice of a wait whose end nobody can tell.
  uint64_t delay;
} ritenta_action;

// The rate limits that the headers of a reply report. All zeros stand for none.
typedef struct ritenta_allowance {
  uint64_t opaque[16];
} ritenta_allowance;

// What happened. Start from all zeros, or have ritenta_reply_event or ritenta_scanner_event write it.
typedef struct ritenta_event {
  // One of RITENTA_EVENT_*.
  uint32_t event;
  // The attempt that it is about. An event about one that is no longer in flight is ignored.
  uint32_t attempt;
  // Failed: what the error shows, with RITENTA_NONE unless the server asked for a wait. A `kind` of 0 is an
  // error that shows nothing. That counts as unknown if it is retried, and otherwise not against the service.
  struct ritenta_outcome failure;
  // Failed: not 0 if an earlier request of the attempt may have been accepted, as when a redirect was followed.
  uint32_t doubt;
  // Failed: not 0 if the key, the account or the model is at fault, so that another target may serve the call.
  uint32_t rejected;
  // Failed: not 0 if the fault is in your own program, and so says nothing about the service.
  uint32_t local;
  // Failed: not 0 if you do not want it retried. The shared objects still hear what the service did.
  uint32_t declined;
  // Failed: not 0 if this target cannot serve this request, as when a prompt is too long for it, and another may.
  uint32_t failover;
  // Failed: not 0 if the service works and this request alone failed, as when a content filter refused it.
  uint32_t blameless;
  // Failed: not 0 if the service said that it is unavailable, as with a 503.
  uint32_t unavailable;
  // Failed: not 0 if a receiver says that work has begun for the request's key, and cannot give its outcome.
  uint32_t unsettled;
  // Failed: not 0 if a receiver has replayed this failure as the stored outcome of the request's key.
  uint32_t settled;
  struct ritenta_allowance allowance;
} ritenta_event;

// A hedger's state, for metrics.
typedef struct ritenta_hedger_state {
  // How long an attempt runs before it is hedged, or RITENTA_NONE until enough attempts have been timed.
  uint64_t delay;
} ritenta_hedger_state;

#if defined(RITENTA_HOSTED)
// Follows one event stream of Gemini, OpenAI, Anthropic or OpenRouter, fed to it in pieces of any size. It finds
// where the content begins, whether the stream fails, and whether it ends as it should.
typedef struct ritenta_scanner {
  uint64_t opaque[2112];
} ritenta_scanner;
#endif

#if defined(RITENTA_HOSTED)
// How far a stream has come.
typedef struct ritenta_scan {
  // One of RITENTA_SIGNAL_*. After an error, nothing more is learned from the stream.
  uint32_t signal;
  // 0 while you must hold back all that was fed, which ends after 1 MiB at most. When it first is 1, handle
  // RITENTA_EVENT_CONTENT: the stream is its reader's from then on. It can be, and have failed as well.
  uint32_t committed;
  // Always 0: once a stream is committed, every byte is passed on.
  uint64_t held;
} ritenta_scan;
#endif

// A target's state, for metrics.
typedef struct ritenta_target_state {
  // How much longer it is benched, or RITENTA_NONE if it is not.
  uint64_t retry_after;
} ritenta_target_state;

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
// taken the key: roll the work back.
ritenta_status ritenta_record_complete(struct ritenta_record *stored,
                                       const struct ritenta_terms *terms,
                                       const struct ritenta_owner *owner,
                                       uint64_t now);

// Turns the stored record into the one to store when the work has ended with an error. Its lease is then over, so
// its outcome is unknown, or without at-most-once terms the next claim is a rerun.
ritenta_status ritenta_record_fail(struct ritenta_record *stored,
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

// Turns the stored record into the one to store when the work was cut short and may still be running.
// Under at-most-once terms its outcome is then unknown. Under others it stays held until its lease ends.
ritenta_status ritenta_record_abandon(struct ritenta_record *stored,
                                      const struct ritenta_terms *terms,
                                      const struct ritenta_owner *owner,
                                      uint64_t now);

// RITENTA_OK if this owner may release the key by deleting the record, and otherwise RITENTA_ERROR_LEASE.
// Release a key only if the work did nothing. That says nothing of an earlier worker, so end a `rerun` of work that
// may be repeated with ritenta_record_fail.
ritenta_status ritenta_record_release(const struct ritenta_record *stored, const struct ritenta_owner *owner);

// 1 if a reply with this status is to be treated as an error of the work, and not recorded. Otherwise 0. Under
// at-most-once terms every reply is recorded.
uint32_t ritenta_releases_key(const struct ritenta_terms *terms, uint32_t http_status);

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

// Starts a call of an idempotent operation.
ritenta_status ritenta_call_init(struct ritenta_call *call, uint64_t seed, uint64_t now);

// Replaces the seed. It is first read when an attempt fails, so finding one can wait until then.
ritenta_status ritenta_call_set_seed(struct ritenta_call *call, uint64_t seed);

// Says with one of RITENTA_IDEMPOTENCE_* whether an attempt that may have taken effect can be made again.
ritenta_status ritenta_call_set_idempotence(struct ritenta_call *call, uint32_t idempotence);

// Says what each attempt costs, in up to four parts. Do so before the first poll.
ritenta_status ritenta_call_set_cost(struct ritenta_call *call,
                                     const struct ritenta_cost *parts,
                                     size_t count,
                                     struct ritenta_error *error);

// Says what to do next. Asked again after an action that waits or ends the call, it gives that action again.
ritenta_status ritenta_call_poll(struct ritenta_call *call,
                                 const struct ritenta_context *context,
                                 struct ritenta_action *action);

// Takes in what happened.
ritenta_status ritenta_call_handle(struct ritenta_call *call,
                                   const struct ritenta_context *context,
                                   const struct ritenta_event *event,
                                   uint64_t now);

// Says what an attempt really cost, so that the limits correct their count. Do so just before you handle its end.
ritenta_status ritenta_call_settle(struct ritenta_call *call,
                                   const struct ritenta_context *context,
                                   uint32_t attempt,
                                   const struct ritenta_cost *parts,
                                   size_t count,
                                   uint64_t now,
                                   struct ritenta_error *error);

// Reads the call's state at its last event.
ritenta_status ritenta_call_report(const struct ritenta_call *call, struct ritenta_report *report);

// The outcome for a ritenta_run, from an event that is a success or a failure. An outcome cannot express doubt, so
// a refusal that is in doubt becomes RITENTA_KIND_UNKNOWN unless the operation is idempotent.
ritenta_status ritenta_event_outcome(const struct ritenta_event *event,
                                     uint32_t idempotent,
                                     struct ritenta_outcome *outcome);

// ritenta_reply_outcome for a call: the success or the failure that this reply is, with the limits that it
// reports. Set `doubt` afterwards if a redirect was followed.
ritenta_status ritenta_reply_event(const struct ritenta_reply *reply,
                                   uint32_t attempt,
                                   uint64_t unix_now,
                                   struct ritenta_event *event);

// ritenta_reply_curl_outcome for a call. ritenta_curl.h calls this for you.
ritenta_status ritenta_reply_curl_event(const struct ritenta_reply *reply,
                                        uint32_t code,
                                        uint64_t request_size,
                                        uint64_t redirects,
                                        uint32_t attempt,
                                        uint64_t unix_now,
                                        struct ritenta_event *event);

// Prepares a hedger with the default settings.
ritenta_status ritenta_hedger_init(struct ritenta_hedger *hedger);

// Sets RITENTA_SETTING_AFTER to a duration, or RITENTA_SETTING_RATIO to the share of calls that may be hedged,
// in millionths. That share is 50000 by default.
ritenta_status ritenta_hedger_set(struct ritenta_hedger *hedger,
                                  uint32_t setting,
                                  uint64_t value,
                                  struct ritenta_error *error);

// Sets RITENTA_SETTING_AFTER from text: a percentile such as "p99", or a duration such as "2s".
ritenta_status ritenta_hedger_set_text(struct ritenta_hedger *hedger,
                                       uint32_t setting,
                                       const char *value,
                                       size_t length,
                                       struct ritenta_error *error);

// Reads a hedger's state.
ritenta_status ritenta_hedger_read(const struct ritenta_hedger *hedger, struct ritenta_hedger_state *state);

// Starts with no limit.
ritenta_status ritenta_limits_init(struct ritenta_limits *limits);

// Allows at most `most` in any `span`. The name is "requests", or one that costs use. It takes up to 8 limits.
ritenta_status ritenta_limits_add(struct ritenta_limits *limits,
                                  const char *name,
                                  size_t name_length,
                                  uint64_t most,
                                  uint64_t span,
                                  struct ritenta_error *error);

// ritenta_limits_add for a limit that is written as text, such as "15/m" or "100/10s".
ritenta_status ritenta_limits_add_text(struct ritenta_limits *limits,
                                       const char *name,
                                       size_t name_length,
                                       const char *limit,
                                       size_t length,
                                       struct ritenta_error *error);

// Changes RITENTA_SETTING_CONCURRENCY.
ritenta_status ritenta_limits_set(struct ritenta_limits *limits,
                                  uint32_t setting,
                                  uint64_t value,
                                  struct ritenta_error *error);

#if defined(RITENTA_HOSTED)
// Writes 1 if a reply with this Content-Type is for a scanner, and otherwise 0.
ritenta_status ritenta_is_event_stream(const char *content_type, size_t length, uint32_t *answer);
#endif

#if defined(RITENTA_HOSTED)
// Starts on a new stream.
ritenta_status ritenta_scanner_init(struct ritenta_scanner *scanner);
#endif

#if defined(RITENTA_HOSTED)
// Reads the next bytes, as CURLOPT_WRITEFUNCTION delivers them.
ritenta_status ritenta_scanner_feed(struct ritenta_scanner *scanner,
                                    const char *data,
                                    size_t length,
                                    struct ritenta_scan *scan);
#endif

#if defined(RITENTA_HOSTED)
// Says that no more bytes will come. Call it when the connection breaks too, since the last bytes may say why.
// The signal is then the end, or an error if the stream stopped short.
ritenta_status ritenta_scanner_finish(struct ritenta_scanner *scanner, struct ritenta_scan *scan);
#endif

#if defined(RITENTA_HOSTED)
// What a finished stream came to, as the event for a call: the failure that the scanner signalled, or else a
// success. For a ritenta_run, pass it through ritenta_event_outcome.
ritenta_status ritenta_scanner_event(const struct ritenta_scanner *scanner,
                                     uint32_t attempt,
                                     uint64_t unix_now,
                                     struct ritenta_event *event);
#endif

// Checks a list of 1 to 32 targets, each with a name of its own, and starts with none of them benched.
ritenta_status ritenta_bench_init(struct ritenta_bench *bench,
                                  const struct ritenta_target *targets,
                                  size_t count,
                                  struct ritenta_error *error);

// Reads the state of the target that has this index in the list.
ritenta_status ritenta_bench_read(const struct ritenta_bench *bench,
                                  size_t target,
                                  uint64_t now,
                                  struct ritenta_target_state *state);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* RITENTA_H */
