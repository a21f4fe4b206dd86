// The objects that runs and calls share.
// ritenta.h includes this, and states the conventions. Written by `cargo xtask generate`: do not edit.
#ifndef RITENTA_SHARED_H
#define RITENTA_SHARED_H

#include <stddef.h>
#include <stdint.h>

#include "run.h"

// Limits: how many attempts may be in flight at once. By default there is no such limit.
#define RITENTA_SETTING_CONCURRENCY 601

// Hedger: how long an attempt runs before it is hedged. Default: the 95th percentile of recent attempts.
#define RITENTA_SETTING_AFTER 501

// The settings are grouped by their object and by the type of their value, so that C++ can refuse a wrong one.
typedef enum ritenta_budget_share {
  // What a success earns, in millionths of a token. Default: 100000.
  RITENTA_SETTING_RATIO = 101,
} ritenta_budget_share;

typedef enum ritenta_budget_count {
  // How many tokens the budget holds. Default: 10.
  RITENTA_SETTING_RESERVE = 102,
} ritenta_budget_count;

typedef enum ritenta_budget_duration {
  // How long the budget takes to fill with no successes. Default: 2 minutes.
  RITENTA_SETTING_REFILL = 103,
} ritenta_budget_duration;

typedef enum ritenta_breaker_count {
  // How many failures in a row open the breaker. By default it goes by the recent rate of failures.
  RITENTA_SETTING_THRESHOLD = 201,
} ritenta_breaker_count;

typedef enum ritenta_breaker_duration {
  // How long the breaker stays open before a probe. Default: 30 s.
  RITENTA_SETTING_COOLDOWN = 202,
  // How long a probe may stay unanswered. Default: 30 s.
  RITENTA_SETTING_PROBE_TIMEOUT = 203,
} ritenta_breaker_duration;

typedef enum ritenta_pacer_duration {
  // The longest interval that the pacer learns. Default: 1 minute.
  RITENTA_SETTING_MAX_INTERVAL = 301,
  // How long the pacer keeps a rate that is not needed. Default: 5 minutes.
  RITENTA_SETTING_FORGET_AFTER = 302,
} ritenta_pacer_duration;

// Holds retries to a share of successes.
typedef struct ritenta_budget {
  uint64_t opaque[16];
} ritenta_budget;

// A budget's state, for metrics.
typedef struct ritenta_budget_state {
  // How many retries it can pay for.
  uint64_t tokens;
  // When time alone will pay for a retry, or RITENTA_NONE if it can now.
  uint64_t retry_after;
} ritenta_budget_state;

// Refuses calls during an outage.
typedef struct ritenta_breaker {
  uint64_t opaque[16];
} ritenta_breaker;

// A breaker's state. It changes at most once in each call of a run, so reading it after each shows every change.
typedef struct ritenta_breaker_state {
  // One of RITENTA_BREAKER_*.
  uint32_t state;
  // The failures since the last success.
  uint32_t failures;
  // How long it will refuse calls at most, or RITENTA_NONE if it does not.
  uint64_t retry_after;
} ritenta_breaker_state;

// Spaces calls under a rate limit that it learns.
typedef struct ritenta_pacer {
  uint64_t opaque[64];
} ritenta_pacer;

// A pacer's state, for metrics.
typedef struct ritenta_pacer_state {
  // The time between attempts, or RITENTA_NONE while it does nothing.
  uint64_t interval;
  // How many runs wait for their turn.
  uint64_t waiting;
  // What is left of the server's wait, or RITENTA_NONE.
  uint64_t retry_after;
} ritenta_pacer_state;

// The shared objects that a run uses. Any may be NULL. They do not lock: threads need a mutex around each call
// that touches one. All their runs must read the same clock.
typedef struct ritenta_shared {
  struct ritenta_budget *budget;
  struct ritenta_breaker *breaker;
  struct ritenta_pacer *pacer;
} ritenta_shared;

// The known limits of one pacer: those that you state, and those that replies report. Only a ritenta_call
// obeys them.
typedef struct ritenta_limits {
  uint64_t opaque[896];
} ritenta_limits;

// Gives a slow attempt a second one beside it, which is called a hedge. Keep one for each service.
typedef struct ritenta_hedger {
  uint64_t opaque[96];
} ritenta_hedger;

// A hedger's state, for metrics.
typedef struct ritenta_hedger_state {
  // How long an attempt runs before it is hedged, or RITENTA_NONE until enough attempts have been timed.
  uint64_t delay;
} ritenta_hedger_state;

// Remembers which targets of a list are benched, which means set aside while they are down, throttled or spent.
// Keep one for each list.
typedef struct ritenta_bench {
  uint64_t opaque[768];
} ritenta_bench;

// A model, key or provider that can serve a call. Its own objects may be NULL. If it has a pacer or a breaker,
// the context must not have one too.
typedef struct ritenta_target {
  const char *name;
  size_t name_length;
  struct ritenta_breaker *breaker;
  struct ritenta_pacer *pacer;
  // The limits of its own pacer.
  struct ritenta_limits *limits;
} ritenta_target;

// A target's state, for metrics.
typedef struct ritenta_target_state {
  // How much longer it is benched, or RITENTA_NONE if it is not.
  uint64_t retry_after;
} ritenta_target_state;

// One part of a cost, such as 1200 of "tokens". An attempt costs one of "requests" unless a part says otherwise.
typedef struct ritenta_cost {
  const char *name;
  size_t name_length;
  uint64_t amount;
} ritenta_cost;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Prepares a full budget with the default settings.
ritenta_status ritenta_budget_init(struct ritenta_budget *budget);

// Changes one of a budget's RITENTA_SETTING_*.
ritenta_status ritenta_budget_set(struct ritenta_budget *budget,
                                  uint32_t setting,
                                  uint64_t value,
                                  ritenta_error *error);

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
                                   ritenta_error *error);

// Reads a breaker's state.
ritenta_status ritenta_breaker_read(const struct ritenta_breaker *breaker,
                                    uint64_t now,
                                    struct ritenta_breaker_state *state);

// Prepares an idle pacer with the default settings.
ritenta_status ritenta_pacer_init(struct ritenta_pacer *pacer);

// Changes one of a pacer's RITENTA_SETTING_*.
ritenta_status ritenta_pacer_set(struct ritenta_pacer *pacer, uint32_t setting, uint64_t value, ritenta_error *error);

// Reads a pacer's state.
ritenta_status ritenta_pacer_read(const struct ritenta_pacer *pacer, uint64_t now, struct ritenta_pacer_state *state);

// ritenta_run_next for a run that uses shared objects. Pass the same ones to every call.
ritenta_status ritenta_run_next_with(ritenta_run *run,
                                     const ritenta_policy *policy,
                                     const struct ritenta_shared *shared,
                                     uint64_t now,
                                     ritenta_step *step);

// ritenta_run_record for a run that uses shared objects. Record RITENTA_OUTCOME_CANCELLED before abandoning
// such a run: that gives back at once what it holds, which otherwise comes back with time.
ritenta_status ritenta_run_record_with(ritenta_run *run,
                                       const ritenta_policy *policy,
                                       const struct ritenta_shared *shared,
                                       const ritenta_outcome *outcome,
                                       uint64_t now,
                                       ritenta_step *step);

// Starts with no limit.
ritenta_status ritenta_limits_init(struct ritenta_limits *limits);

// Allows at most `most` in any `span`. The name is "requests", or one that costs use. It takes up to 8 limits.
ritenta_status ritenta_limits_add(struct ritenta_limits *limits,
                                  const char *name,
                                  size_t name_length,
                                  uint64_t most,
                                  uint64_t span,
                                  ritenta_error *error);

// ritenta_limits_add for a limit that is written as text, such as "15/m" or "100/10s".
ritenta_status ritenta_limits_add_text(struct ritenta_limits *limits,
                                       const char *name,
                                       size_t name_length,
                                       const char *limit,
                                       size_t length,
                                       ritenta_error *error);

// Changes RITENTA_SETTING_CONCURRENCY.
ritenta_status ritenta_limits_set(struct ritenta_limits *limits,
                                  uint32_t setting,
                                  uint64_t value,
                                  ritenta_error *error);

// Prepares a hedger with the default settings.
ritenta_status ritenta_hedger_init(struct ritenta_hedger *hedger);

// Sets RITENTA_SETTING_AFTER to a duration, or RITENTA_SETTING_RATIO to the share of calls that may be hedged,
// in millionths. That share is 50000 by default.
ritenta_status ritenta_hedger_set(struct ritenta_hedger *hedger,
                                  uint32_t setting,
                                  uint64_t value,
                                  ritenta_error *error);

// Sets RITENTA_SETTING_AFTER from text: a percentile such as "p99", or a duration such as "2s".
ritenta_status ritenta_hedger_set_text(struct ritenta_hedger *hedger,
                                       uint32_t setting,
                                       const char *value,
                                       size_t length,
                                       ritenta_error *error);

// Reads a hedger's state.
ritenta_status ritenta_hedger_read(const struct ritenta_hedger *hedger, struct ritenta_hedger_state *state);

// Checks a list of 1 to 32 targets, each with a name of its own, and starts with none of them benched.
ritenta_status ritenta_bench_init(struct ritenta_bench *bench,
                                  const struct ritenta_target *targets,
                                  size_t count,
                                  ritenta_error *error);

// Reads the state of the target that has this index in the list.
ritenta_status ritenta_bench_read(const struct ritenta_bench *bench,
                                  size_t target,
                                  uint64_t now,
                                  struct ritenta_target_state *state);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif
