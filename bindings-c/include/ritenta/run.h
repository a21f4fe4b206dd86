// A run, for a loop that makes one attempt at a time.
// ritenta.h includes this, and states the conventions. Written by `cargo xtask generate`: do not edit.
#ifndef RITENTA_RUN_H
#define RITENTA_RUN_H

#include <stddef.h>
#include <stdint.h>

#include "names.h"
#include "policy.h"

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

// One operation under a policy. Pass the same policy to each of its calls.
typedef struct ritenta_run {
  uint64_t opaque[40];
} ritenta_run;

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

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Prepares a run of an idempotent operation. Its time starts at the first `now` that it is given.
ritenta_status ritenta_run_init(struct ritenta_run *run, uint64_t seed);

// Replaces the seed. It is first read when a failure is recorded, so finding one can wait until then.
ritenta_status ritenta_run_set_seed(struct ritenta_run *run, uint64_t seed);

// With 0, the call is not repeated after a failure of kind RITENTA_KIND_UNKNOWN.
ritenta_status ritenta_run_set_idempotent(struct ritenta_run *run, uint32_t idempotent);

// Says what to do now. Asked again during an attempt, it gives that attempt again.
ritenta_status ritenta_run_next(struct ritenta_run *run,
                                const ritenta_policy *policy,
                                uint64_t now,
                                struct ritenta_step *step);

// Records how the attempt ended. `step` gets what follows: the whole wait (even of zero), a stop, or done.
ritenta_status ritenta_run_record(struct ritenta_run *run,
                                  const ritenta_policy *policy,
                                  const struct ritenta_outcome *outcome,
                                  uint64_t now,
                                  struct ritenta_step *step);

// Says that the last wait was slept in full. It then counts even if the clock did not move.
ritenta_status ritenta_run_slept(struct ritenta_run *run, uint64_t now);

// Reads the run's state.
ritenta_status ritenta_run_report(const struct ritenta_run *run, struct ritenta_report *report);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif
